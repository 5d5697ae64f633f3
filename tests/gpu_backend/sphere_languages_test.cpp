#include <gmock/gmock.h>

#include "gpu_backend/with_nvrtc.h"
#include "rondo/ops.h"
#include "rondo/program.h"
#include "rondo/sphere.h"

namespace rondo::gpu {
namespace {

using testing::Key;

// A step of two species.
void prepare_sphere_kernels(const Capabilities& capabilities, int64_t lmax, FakeDriver::Notes& notes) {
  const Device device = fake_device(capabilities, notes);
  const sphere::Grid grid(lmax);
  const Tensor first = empty({grid.nlm(), 2}, DType::F32, device);
  const Tensor second = empty({grid.nlm(), 2}, DType::F32, device);
  compile([&] {
    const Tensor u = synth(grid, first), v = synth(grid, second);
    first.add_(analys(grid, u * v));
    second.add_(analys(grid, u - v));
  }).prepare();
  EXPECT_THAT(notes.code,
              testing::ElementsAre(Key("legendre_analysis"), Key("legendre_synthesis"), Key("rings")));
}

TEST(SphereLanguages, CompileToBaselineWgsl) {
  FakeDriver::Notes notes;
  prepare_sphere_kernels({.language = Language::Wgsl}, 15, notes);
  for (const auto& [name, code] : notes.code) {
    EXPECT_THAT(code, testing::HasSubstr("@compute")) << name;
    EXPECT_THAT(code, testing::Not(testing::HasSubstr("enable "))) << name;
  }
}

TEST_F(WithNvrtc, SphereKernelsCompile) {
  FakeDriver::Notes notes;
  prepare_sphere_kernels(kPlainHopper, 255, notes);
  expect_to_compile(notes, 90);
}

}  // namespace
}  // namespace rondo::gpu
