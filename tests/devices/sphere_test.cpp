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

// Two species that react through a shared term, and are updated in place.
TEST_P(Sphere, StepsAReactionInThreeDispatches) {
  for (const Grid& grid : {Grid(15), Grid(63), Grid(20, 42, 84)}) {
    if (is_software() && grid.lmax() != 15) continue;
    const auto step = [=](In in) {
      const Tensor u = synth(grid, in[0] / 16), v = synth(grid, in[1] / 16);
      const Tensor reaction = u * u * v;
      const Tensor lam = sphere::lam(grid, in[0].device());
      in[0].copy_((in[0] + analys(grid, reaction - u)) / (1 + 0.01 * lam));
      in[1].copy_((in[1] + analys(grid, 0.9 - reaction)) / (1 + 0.02 * lam));
      return Tensors{u, v};
    };
    const Case reaction = {grid_name(grid), {spectrum(grid, 2), spectrum(grid, 2)}, step};
    compiled(reaction);
    const Tensors states = {upload(reaction.inputs[0]), upload(reaction.inputs[1])};
    Program program = compile([&] { return step(states); });
    EXPECT_EQ(program.dispatches(), 3) << program.describe();
  }
}

// More operands than shared memory holds at once, and than one kernel takes.
TEST_P(Sphere, JoinsManyTransforms) {
  const Grid grid(5, 6, is_software() ? 1024 : 2048);
  const int count = is_software() ? 3 : 11;
  compiled({"many", {spectrum(grid)}, [=](In in) {
              Tensors results;
              for (int i = 0; i < count; ++i) results.push_back(analys(grid, abs(synth(grid, in[0] + i))));
              return results;
            }});
}

// None of these may share a dispatch with the synthesis before it.
TEST_P(Sphere, KeepsWorkAcrossPointsBetweenTheRings) {
  if (is_software()) GTEST_SKIP() << "it uses no new kernel";
  const Grid grid(15);
  check({"between", {spectrum(grid, 2), field(grid, 2)}, [=](In in) {
           const Tensor u = synth(grid, in[0]), v = synth(grid, in[0] * 2);
           const Tensor before = analys(grid, in[1]);
           in[1].copy_(u + v.flip(2));
           return Tensors{before, analys(grid, u.flip(0)), analys(grid, roll(u, 1, 1)), analys(grid, in[1]),
                          analys(grid, v - area_mean(grid, u).reshape({2, 1, 1}))};
         }});
}

TEST_P(Sphere, Differentiates) {
  if (is_software()) GTEST_SKIP() << "it uses no new kernel";
  const Grid grid(21);
  check({"derivatives", {spectrum(grid, 2), field(grid, 2)}, [=](In in) {
           return Tensors{dphi(grid, in[0]), dtheta(grid, in[0]), dphig(grid, in[1])};
         }});
}

}  // namespace
}  // namespace rondo::test
