#include "generate/convert/convert.h"

#include <filesystem>

#include "base/fail.h"
#include "base/files.h"
#include "base/parallel.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/loading.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "cli/stop_signals.h"
#include "io/gguf.h"

namespace rondo::cli {
namespace {

std::string last_component(std::string_view name) {
  while (name.ends_with('/')) name.remove_suffix(1);
  return std::string(name.substr(name.rfind('/') + 1));
}

}  // namespace

void convert(const ConvertCommandOptions& options) {
  if (options.threads) set_thread_count(*options.threads);
  if (is_directory(options.output)) fail("cannot write {}: it is a folder", options.output);
  const std::string model = fetch(options.model);
  if (is_file(model)) {
    for (const std::string& part : io::gguf_parts(model)) {
      std::error_code missing;
      if (std::filesystem::equivalent(part, options.output, missing))
        fail("{} is the model itself, whose weights would be lost; choose another name", options.output);
    }
  }

  // Dying at once would leave a large temporary file behind.
  const StopSignals signals;
  const std::map<DType, int64_t> types = [&] {
    ProgressBar bar;
    const auto show = [&](int64_t done, int64_t total) {
      if (StopSignals::received()) fail("interrupted; {} was not written", options.output);
      bar.update(done, total, fmt::format("Writing {} of {}", format_bytes(done), format_bytes(total)));
    };
    return convert_to_gguf(model, options.output,
                           {.type = options.type, .name = last_component(options.model), .progress = show});
  }();

  const int64_t bytes = file_size(options.output);
  if (options.json) return print_conversion_json(options.output, bytes, types);
  std::string counts;
  for (const auto& [type, count] : types) counts += fmt::format(", {} in {}", count, name(type));
  print(
      fmt::format("Wrote {}: {}, with tensors:{}\n", options.output, format_bytes(bytes), counts.substr(1)));
}

}  // namespace rondo::cli
