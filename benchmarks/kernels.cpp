// Times one kind of step as a model meets it. src/tools/cases.h lists the cases.
//
//   bench_kernels CASE[,CASE...] [SETTINGS...]
//
// Each case runs under each list of settings, written as for RONDO_TUNING ("-" for the defaults), and the
// result of one link is compared with that under the first.

#include <fmt/core.h>

#include <sstream>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "gpu/tuning_settings.h"
#include "tools/cases.h"

namespace rondo::tools {
namespace {

void use_settings(const std::string& settings) {
  gpu::GpuBackend* backend = gpu_backend(Device::get_default());
  if (backend == nullptr) return;
  const gpu::Capabilities& capabilities = backend->capabilities();
  backend->set_tuning(
      gpu::with_settings(gpu::default_tuning(capabilities), settings == "-" ? "" : settings, capabilities),
      {});
}

void run_case(const std::string& name, const std::vector<std::string>& tunings) {
  use_settings("-");
  const Case timed = make_case(name, {.bytes = kGiB + kGiB / 4});
  std::vector<float> expected;
  fmt::print("{}\n", name);
  for (const std::string& settings : tunings) {
    try {
      use_settings(settings);
      const std::vector<float> values = first_result(timed);
      if (expected.empty()) expected = values;
      const int64_t dispatches = compile([&] { return timed.chain(timed.links); }).dispatches();
      const double seconds = time_link(timed, 0.2);
      fmt::print("  {:8.2f} us {:6.0f} GB/s {:6.1f} TFLOP/s  {:.1f} dispatches  differs by {:.0e}  {}\n",
                 seconds * 1e6, static_cast<double>(timed.bytes) / seconds / 1e9,
                 static_cast<double>(timed.flops) / seconds / 1e12,
                 static_cast<double>(dispatches) / static_cast<double>(timed.links),
                 largest_difference(values, expected), settings);
    } catch (const Error& error) {
      fmt::print("  {}: {}\n", settings, error.what());
    }
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace rondo::tools

int main(int argc, char** argv) try {
  if (argc < 2) rondo::fail("usage: bench_kernels CASE[,CASE...] [SETTINGS...]");
  std::vector<std::string> tunings(argv + 2, argv + argc);
  if (tunings.empty()) tunings.emplace_back("-");
  fmt::print("{}\n", rondo::Device::get_default().info().name);
  std::istringstream names(argv[1]);
  for (std::string name; std::getline(names, name, ',');) rondo::tools::run_case(name, tunings);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
