#include "runtime/eager_plans.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cpu/backend.h"
#include "rondo/ops.h"
#include "rondo/sorting.h"
#include "runtime/runtime.h"

namespace rondo {
namespace {

using testing::Each;
using testing::ElementsAre;

class EagerLoop : public testing::Test {
 protected:
  Tensor counting(const Shape& shape) const {
    return tensor(arange(numel(shape), DType::F32, device).to_vector(), shape, device);
  }

  Device device{cpu::make_backend()};
  const EagerPlans& plans = Runtime::of(device).eager_plans();
};

TEST_F(EagerLoop, IsPlannedOnceWhereverItsTensorsAre) {
  const Tensor total = tensor<float>({0, 0}, {2}, device);
  std::vector<Tensor> inputs, results;
  for (int i = 0; i < 100; ++i) {
    inputs.push_back(tensor<float>({1, static_cast<float>(i)}, {2}, device));
    results.push_back(sum(total.add_(inputs.back())));
    device.synchronize();
  }
  EXPECT_EQ(plans.plans_made(), 1);
  EXPECT_LT(plans.recordings_made(), 10);
  EXPECT_THAT(total.to_vector(), ElementsAre(100, 4950));
  for (int i = 0; i < 100; ++i) EXPECT_EQ(results[i].item(), (i + 1) * (i + 2) / 2);
}

TEST_F(EagerLoop, IsPlannedTwiceIfItSlidesAlongItsData) {
  const Tensor data = counting({64, 2});
  const Tensor pick = tensor<int32_t>({1}, {1}, device);
  const int64_t before = plans.plans_made();
  for (int i = 0; i < 60; ++i) {
    const Tensor batch = data.slice(0, i, i + 2);
    const Tensor square = matmul(batch.flip(0), batch.transpose(0, 1));
    const float a = 2.0F * static_cast<float>(i);
    const Tensor all =
        cat({square.select(0, 1).slice(0, 0, 1), index_select(batch, 0, pick).flatten(), data.select(0, 3)});
    EXPECT_THAT(all.to_vector(), ElementsAre(a * a + (a + 1) * (a + 1), a + 2, a + 3, 6, 7)) << i;
  }
  EXPECT_LE(plans.plans_made() - before, 2);
}

TEST_F(EagerLoop, MaySlideAlongWhatItMutates) {
  const Tensor data = counting({20});
  for (int i = 1; i < 20; ++i) {
    data.sub_(data.select(0, i) - data.select(0, 0));
    device.synchronize();
  }
  EXPECT_EQ(data.select(0, 19).item(), 19 - 190);
}

TEST_F(EagerLoop, TellsApartGraphsThatDifferInOneThing) {
  const Tensor x = counting({2});
  const Tensor y = tensor<float>({5, 3}, {2}, device);
  for (int round = 0; round < 3; ++round) {
    EXPECT_THAT((x * 2).to_vector(), ElementsAre(0, 2));
    EXPECT_THAT((x * 3).to_vector(), ElementsAre(0, 3));
    EXPECT_THAT((x - y).to_vector(), ElementsAre(-5, -2));
    EXPECT_THAT((x + y).to_vector(), ElementsAre(5, 4));
    EXPECT_THAT((x + x).to_vector(), ElementsAre(0, 2));
    EXPECT_THAT((x.flip(0) + y).to_vector(), ElementsAre(6, 3));
    EXPECT_EQ(amax(y).item(), 5);
    EXPECT_EQ(amin(y).item(), 3);
    EXPECT_THAT(argsort(y).to_vector(), ElementsAre(1, 0));
    EXPECT_THAT(argsort(y, 0, true).to_vector(), ElementsAre(0, 1));
  }
  const int64_t made = plans.plans_made();
  argsort(y).to_vector();
  EXPECT_EQ(plans.plans_made(), made);
}

TEST_F(EagerLoop, KeepsFewPlansAndNoTensor) {
  const int64_t empty = device.memory_used();
  {
    const Tensor x = counting({1000});
    const auto run = [&](size_t number) { EXPECT_THAT((x * 0 + number).to_vector(), Each(number)); };
    for (size_t i = 0; i <= EagerPlans::kMostPlans; ++i) run(i);
    const int64_t made = plans.plans_made();
    run(1);
    EXPECT_EQ(plans.plans_made(), made);
    run(0);
    EXPECT_EQ(plans.plans_made(), made + 1);
  }
  EXPECT_EQ(device.memory_used(), empty);
}

}  // namespace
}  // namespace rondo
