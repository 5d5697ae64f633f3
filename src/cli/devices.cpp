#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/names.h"
#include "cli/output.h"

namespace rondo::cli {

void devices(const DevicesOptions& options) {
  const std::vector<DeviceInfo> all = list_devices();
  if (options.json) return print_devices_json(all);

  std::vector<Row> rows = {{"Device", "Name", "Kind", "Memory", "Features"}};
  std::string problems;
  for (const DeviceInfo& device : all) {
    if (!device.problem.empty()) {
      problems += device.id + " is unavailable: " + device.problem + "\n";
      continue;
    }
    rows.push_back({device.id, device.name, std::string(kind_name(device.kind)),
                    format_bytes(device.memory_bytes), fmt::to_string(fmt::join(device.features, ", "))});
  }
  print_table("<<<><", rows);
  if (!problems.empty()) print("\n" + problems);
}

}  // namespace rondo::cli
