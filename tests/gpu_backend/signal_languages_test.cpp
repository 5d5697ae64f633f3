#include <gmock/gmock.h>

#include <map>

#include "base/parallel.h"
#include "gpu/drivers/cuda/nvrtc.h"
#include "gpu_backend/fake_driver.h"
#include "rondo/error.h"
#include "rondo/fft.h"
#include "rondo/ops.h"
#include "rondo/program.h"
#include "rondo/scan.h"
#include "rondo/sorting.h"

namespace rondo::gpu {
namespace {

// Uses each entry point of the four families. Returns how many kernels each has.
std::map<std::string, int> prepare_signal_kernels(const Capabilities& capabilities,
                                                  FakeDriver::Notes& notes) {
  const Device device = fake_device(capabilities, notes);
  Program program = compile([](const Tensor& x, const Tensor& index) {
    const Tensor table = x.slice(0, 0, 50);
    return std::vector{index_add(table, 0, index, x), index_add(table, 0, index.slice(0, 0, 50), table),
                       linear_scan(x, x, 0), rfft(x.reshape({-1, 48}))};
  });
  program.prepare({empty({8400, 4}, DType::F32, device), empty({8400}, DType::I32, device)});
  std::map<std::string, int> counts;
  for (const auto& [name, code] : notes.code) ++counts[name];
  return counts;
}

const auto kSignalFamilies =
    testing::ElementsAre(testing::Pair("fft", 1), testing::Pair("linear_scan", 2),
                         testing::Pair("scatter_add", testing::Ge(3)), testing::Pair("sort", 2));

TEST(SignalLanguages, CompileToBaselineWgsl) {
  FakeDriver::Notes notes;
  EXPECT_THAT(prepare_signal_kernels({.language = Language::Wgsl}, notes), kSignalFamilies);
  for (const auto& [name, code] : notes.code) {
    EXPECT_THAT(code, testing::HasSubstr("@compute")) << name;
    EXPECT_THAT(code, testing::Not(testing::HasSubstr("enable "))) << name;
  }
}

TEST(SignalLanguages, CompileWithNvrtc) {
#ifdef RONDO_HAS_CUDA
  cuda::NvrtcLibrary nvrtc;
  try {
    nvrtc = cuda::find_nvrtc(13);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  FakeDriver::Notes notes;
  EXPECT_THAT(prepare_signal_kernels({.language = Language::Cuda,
                                      .max_threads = 1024,
                                      .shared_bytes = 48 << 10,
                                      .argument_bytes = 1024,
                                      .subgroup_size = 32,
                                      .narrow_storage = true,
                                      .dependent_launch = true,
                                      .multiprocessors = 132},
                                     notes),
              kSignalFamilies);
  cuda::CubinCompiler compiler(nvrtc, 90);
  const std::vector<std::pair<std::string, std::string>> kernels(notes.code.begin(), notes.code.end());
  parallel_for(std::ssize(kernels), [&](int64_t i) {
    const auto& [name, code] = kernels[i];
    EXPECT_FALSE(compiler.compile(name, code, notes.shapes.at(code)).empty()) << name;
  });
#else
  GTEST_SKIP() << "this build has no CUDA back end";
#endif
}

}  // namespace
}  // namespace rondo::gpu
