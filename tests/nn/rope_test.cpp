#include "nn/rope.h"

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>

namespace rondo {
namespace {

TEST(Rope, AnglesAreExactAtEveryDistance) {
  const Device cpu = Device::open("cpu");
  const std::vector<double> frequencies = {1, 0.8659643233600653, 1e-2, 3e-6};
  for (const int32_t context : {1, 2, 63, 64, 65, 1000, 131072, 1 << 24}) {
    const nn::Rope rope(frequencies, context, RopeLayout::Halves, cpu);
    const std::vector<int32_t> positions = {0, context / 3, context / 2, context - 1};
    const nn::Rotation rotation = rope(tensor(positions, {4}, cpu));
    ASSERT_EQ(rotation.cos.shape(), (Shape{4, 1, 4}));

    const std::vector<float> cos = rotation.cos.to_vector();
    const std::vector<float> sin = rotation.sin.to_vector();
    for (size_t i = 0; i < cos.size(); ++i) {
      const double angle = positions[i / 4] * frequencies[i % 4];
      EXPECT_NEAR(cos[i], std::cos(angle), 2 * FLT_EPSILON) << "position " << positions[i / 4];
      EXPECT_NEAR(sin[i], std::sin(angle), 2 * FLT_EPSILON) << "position " << positions[i / 4];
    }
  }
}

}  // namespace
}  // namespace rondo
