#include <fmt/core.h>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/json_output.h"
#include "cli/output.h"
#include "cli/progress_bar.h"
#include "tools/standard_set.h"

namespace rondo::cli {

void export_kernels(const ExportOptions& options) {
  const std::vector<tools::StandardKernel> kernels =
      tools::standard_set(options.target.language, options.only);
  const std::string manifest = manifest_json(options.target.name, options.target.extension, kernels);
  {
    ProgressBar bar;
    int64_t written = 0;
    tools::compile_set(kernels, [&](const tools::StandardKernel& kernel, std::string_view code) {
      write_file_atomically(fmt::format("{}/{}{}", options.folder, kernel.path(), options.target.extension),
                            code);
      bar.update(++written, std::ssize(kernels), kernel.path());
    });
  }
  const std::string path = fmt::format("{}/{}.json", options.folder, options.target.name);
  write_file_atomically(path, manifest);
  print(options.json ? manifest
                     : fmt::format("Wrote {} kernels. {} says how to call them.\n", kernels.size(), path));
}

}  // namespace rondo::cli
