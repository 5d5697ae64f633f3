#include "rondo/sphere.h"

#include "devices/device_test.h"
#include "plan/backend.h"

namespace rondo::test {
namespace {

using sphere::Grid;

// These kernels use no optional feature, so a software renderer runs them only at the least limits.
class Sphere : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    if (IsSkipped() || HasFatalFailure() || !is_software()) return;
    if (GetParam().limits != gpu::VulkanLimits::Minimum) GTEST_SKIP() << "it runs at the least limits";
  }

  Input spectrum(const Grid& grid, int64_t batch = 1) { return random_.normal({batch, grid.nlm(), 2}); }
  Input field(const Grid& grid, int64_t batch = 1) {
    return random_.normal({batch, grid.nlat(), grid.nphi()});
  }

  // The first has more pairs than a workgroup has threads, polar pairs that join late, and a partial block.
  std::vector<Grid> grids() const {
    if (is_software()) return {Grid(37, 278, 84)};
    return {Grid(37, 278, 84),   Grid(0),        Grid(1), Grid(15), Grid(16), Grid(63),
            Grid(130, 132, 280), Grid(9, 10, 19)};
  }
};
INSTANTIATE_TEST_SUITE_P(, Sphere, testing::ValuesIn(test_devices(false)), testing::PrintToStringParamName());

std::string grid_name(const Grid& grid) {
  return fmt::format("lmax {} on {} by {}", grid.lmax(), grid.nlat(), grid.nphi());
}

TEST_P(Sphere, Synthesises) {
  for (const Grid& grid : grids())
    sweep({grid_name(grid), {spectrum(grid, 3)}, [=](In in) { return Tensors{synth(grid, in[0])}; }});
}

TEST_P(Sphere, Analyses) {
  for (const Grid& grid : grids())
    sweep({grid_name(grid), {field(grid, 3)}, [=](In in) { return Tensors{analys(grid, in[0])}; }});
}

}  // namespace
}  // namespace rondo::test
