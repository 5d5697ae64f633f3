#include <fmt/core.h>

#include <cmath>

#include "base/fail.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "gpu/tuning_settings.h"
#include "tools/cases.h"
#include "tools/tuner.h"

namespace rondo::cli {
namespace {

tools::TuningResult tune_with_progress(gpu::GpuBackend& backend) {
  constexpr int64_t kSteps = 1000;
  ProgressBar bar;
  return tools::tune(backend, [&](double share, std::string_view activity) {
    bar.update(std::llround(share * kSteps), kSteps, activity);
  });
}

// Returns the file, or "" if the defaults won.
std::string keep_winners(const gpu::GpuBackend& backend, const tools::TuningResult& result) {
  if (result.settings.empty()) {
    gpu::remove_stored_tuning(backend.info(), backend.capabilities());
    return "";
  }
  try {
    gpu::store_tuning(backend.info(), backend.capabilities(), result.tuning);
  } catch (const Error& error) {
    fail("{}; RONDO_TUNING={} has the same effect", error.what(), result.settings);
  }
  return gpu::stored_tuning_path(backend.info(), backend.capabilities());
}

void print_groups(const tools::TuningResult& result, const gpu::Tuning& defaults) {
  std::vector<Row> rows = {{"Kernels", "Timed", "Skipped", "Speed", "Settings"}};
  for (const tools::GroupResult& group : result.groups) {
    const bool changed = !group.settings.empty();
    rows.push_back({group.name, std::to_string(group.timed), std::to_string(group.skipped),
                    changed ? fmt::format("{:+.1f}%", 100 * (group.speedup - 1)) : "-",
                    changed ? group.settings : "the defaults"});
  }
  print_table("<>>><", rows);
  if (!result.settings.empty())
    print("\nThe defaults were " + gpu::settings_between(result.tuning, defaults) + "\n");
}

}  // namespace

void tune(const TuneOptions& options) {
  const Device device = options.device ? Device::open(*options.device) : Device::get_default();
  Device::set_default(device);
  announce(device);
  gpu::GpuBackend* backend = tools::gpu_backend(device);

  if (options.reset) {
    const bool removed =
        backend != nullptr && gpu::remove_stored_tuning(device.info(), backend->capabilities());
    if (options.json) return print_reset_json(device.info(), removed);
    return print(removed ? "The stored settings are removed.\n"
                         : "No settings are stored for this device.\n");
  }
  if (backend == nullptr) {
    if (options.json) return print_tuning_json(device.info(), {}, "");
    return print("The CPU has nothing to tune: only GPU kernels have settings.\n");
  }

  const tools::TuningResult result = tune_with_progress(*backend);
  for (const tools::GroupResult& group : result.groups) {
    for (const std::string& settings : group.wrong)
      note(fmt::format("Rejected, since its result differs from the defaults': {}", settings));
  }
  const std::string file = keep_winners(*backend, result);
  if (options.json) return print_tuning_json(device.info(), result, file);
  print_groups(result, gpu::default_tuning(backend->capabilities()));
  print(file.empty() ? "\nNothing beats the defaults by more than the noise.\n" : "Stored in " + file + "\n");
}

}  // namespace rondo::cli
