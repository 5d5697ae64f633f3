#include <gmock/gmock.h>

#include <map>

#include "gpu_backend/with_nvrtc.h"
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

TEST_F(WithNvrtc, SignalKernelsCompile) {
  FakeDriver::Notes notes;
  EXPECT_THAT(prepare_signal_kernels(kPlainHopper, notes), kSignalFamilies);
  expect_to_compile(notes, 90);
}

}  // namespace
}  // namespace rondo::gpu
