#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "rondo/math.h"
#include "sphere/model_files.h"

namespace rondo::sphere::test {
namespace {

TEST(SphereModel, StepIsTensorCode) {
  const Model model(
      with_step("u = synth(U);\nU = (U + dt * analys(u - u.^3)) ./ (1 + dt * eps2 * lam);", "eps2, dt"));
  const Arguments arguments = small_arguments();
  const Grid& grid = arguments.grid;
  const Tensor state = arguments.spectra.at("U");
  const Tensor u = synth(grid, state);
  const Tensor expected =
      (state + 0.02 * analys(grid, u - u * u * u)) / (1 + 2e-5 * lam(grid, arguments.device));
  const Outputs outputs = model.step(arguments);
  EXPECT_TRUE(allclose(outputs.states.at("U"), expected, 1e-6, 1e-7));
  EXPECT_TRUE(equal(outputs.fields.at("u"), u));
}

}  // namespace
}  // namespace rondo::sphere::test
