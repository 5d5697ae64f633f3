#include <gtest/gtest.h>

#include <vector>

#include "base/parallel.h"
#include "rondo/ops.h"
#include "rondo/sphere.h"

namespace rondo::sphere {
namespace {

TEST(SphereOnTheCpu, ResultsDependOnNeitherTheThreadsNorTheBatch) {
  const Grid grid(70, 150, 144);
  const Tensor spectra = randn({5, grid.nlm(), 2}, Device::open("cpu"));
  const auto squared = [&](const Tensor& x) {
    const Tensor field = synth(grid, x);
    return analys(grid, field * field);
  };
  const int threads = thread_count();
  set_thread_count(1);
  const std::vector<float> expected = squared(spectra).to_vector<float>();
  set_thread_count(3);
  EXPECT_EQ(squared(spectra).to_vector<float>(), expected);
  set_thread_count(threads);
  EXPECT_EQ(squared(spectra.select(0, 4)).to_vector<float>(),
            std::vector(expected.end() - 2 * grid.nlm(), expected.end()));
}

}  // namespace
}  // namespace rondo::sphere
