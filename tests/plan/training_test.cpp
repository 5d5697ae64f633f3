// The rules that make a training step short: reductions, recomputation, order and groups.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/arithmetic.h"
#include "plan/paper_device.h"
#include "plan/task.h"
#include "rondo/autograd.h"
#include "tensor/access.h"
#include "tensor/nodes.h"

namespace rondo {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::SizeIs;
using testing::StartsWith;

class Training : public testing::Test {
 protected:
  template <typename Function>
  std::vector<std::string> labels(const Function& function) const {
    std::vector<std::string> all;
    for (const Step& step : paper.plan(function).steps) all.push_back(step.label);
    return all;
  }

  Tensor parameter(Shape shape) const { return paper.state(std::move(shape)).requires_grad_(); }

  static void descend(const Tensor& loss, const std::vector<Tensor>& parameters) {
    const std::vector<Tensor> gradients = grad({loss}, parameters);
    const NoGrad no_grad;
    for (size_t i = 0; i < parameters.size(); ++i) parameters[i].sub_(gradients[i] * 0.1);
  }

  // The temporaries of at least `size` elements, in bytes for each element.
  static std::vector<int64_t> large_temporaries(const Plan& plan, int64_t size) {
    std::vector<int64_t> widths;
    for (const PlanBuffer& buffer : plan.buffers) {
      if (buffer.arena != kNone && numel(buffer.shape) >= size) widths.push_back(byte_size(buffer.type, 1));
    }
    return widths;
  }

  const PaperDevice paper{
      {.max_group_members = 8, .half_matmul_rounding = Rounding::F16, .multiplies_bf16 = true}};
  const Tensor x = paper.state({4096, 256});
  const Tensor y = paper.state({4096, 256});
};

TEST_F(Training, ReductionsOfOneInputShareAPassWithTheUpdatesThatFollow) {
  const Tensor gain = paper.state({256});
  const Tensor bias = paper.state({256});
  const Plan plan = paper.plan([&] {
    gain.sub_(sum(x * y, 0));
    bias.sub_(sum(x, 0));
  });
  ASSERT_THAT(plan.steps, SizeIs(1)) << describe(plan);
  EXPECT_TRUE(plan.arena_bytes.empty());
}

TEST_F(Training, AReductionThatIsSplitEndsItsStep) {
  const auto centre = [](const Tensor& rows) { return rows - mean(rows, 1, true); };
  EXPECT_THAT(labels([&] { return centre(x.reshape({4, -1})); }), ElementsAre("row sum", "map div sub"));
  EXPECT_THAT(labels([&] { return centre(x.transpose(0, 1)); }), ElementsAre("row sum", "map div sub"));
  EXPECT_THAT(labels([&] { return centre(x); }), ElementsAre("row sum div sub"));
}

TEST_F(Training, ARowThatReplacesAStatisticDoesNotAlsoSpreadIt) {
  const Tensor total = paper.state({4096, 1});
  EXPECT_THAT(labels([&] { return x * total.add_(sum(x, 1, true)); }), SizeIs(2));
}

TEST_F(Training, WindowsBecomeOneMapWithTheWorkBeforeThem) {
  const Plan plan = paper.plan([&] {
    return amax(relu(x + y).reshape({2048, 2, 128, 2}).transpose(1, 2).flatten(2), -1);
  });
  ASSERT_THAT(plan.steps, SizeIs(1));
  EXPECT_TRUE(std::holds_alternative<MapStep>(plan.steps[0].work));
}

TEST_F(Training, TheBackwardPassKeepsOnlyHalvesOfAnActivation) {
  const std::vector weights = {parameter({1024, 256}), parameter({256, 1024})};
  const Plan plan = paper.plan([&] {
    const Autocast mixed(DType::BF16);
    descend(sum(linear(gelu(linear(x, weights[0]), Gelu::Tanh), weights[1]) * y), weights);
  });
  // Before the activation, after it, and the gradient.
  EXPECT_THAT(large_temporaries(plan, 4096 * 1024), ElementsAre(2, 2, 2)) << describe(plan);
}

TEST_F(Training, ANormKeepsOnlyItsInputAndStatistics) {
  const std::vector weights = {parameter({256, 256}), parameter({256}), parameter({256, 256})};
  const Plan plan = paper.plan(
      [&] { descend(sum(linear(layer_norm(linear(x, weights[0]), weights[1]), weights[2]) * y), weights); });
  // The norm's input and output, their gradients, and that of the last product.
  EXPECT_LE(large_temporaries(plan, 4096 * 256).size(), 5) << describe(plan);
}

TEST_F(Training, ACostlyMaskIsKeptAsBytes) {
  const std::vector weights = {parameter({256, 256}), parameter({256, 256})};
  const Plan plan = paper.plan([&] {
    const Tensor mask = (rand(x.shape(), paper.device) < 0.9).to(DType::F32) * 1.1;
    descend(sum(linear(linear(x, weights[0]) * mask, weights[1]) * y), weights);
  });
  EXPECT_THAT(large_temporaries(plan, 4096 * 256), testing::Contains(1)) << describe(plan);
}

TEST_F(Training, EachWeightIsUpdatedByItsGradientsProductAndMemoryHoldsOneArrayALayer) {
  constexpr int kLayers = 12;
  std::vector<Tensor> weights;
  for (int i = 0; i < kLayers; ++i) weights.push_back(parameter({256, 256}));
  const Plan plan = paper.plan([&] {
    Tensor h = x;
    for (const Tensor& weight : weights) h = relu(linear(h, weight));
    descend(sum(h * y), weights);
  });
  EXPECT_EQ(plan.steps.size(), 3 * kLayers - 1) << describe(plan);
  EXPECT_LE(plan.arena_bytes[0], (kLayers + 3) * 4 * kMiB) << describe(plan);
}

TEST_F(Training, HalvesOfWeightsAreMadeWhenTheyAreNeeded) {
  std::vector<Tensor> weights;
  for (int i = 0; i < 16; ++i) weights.push_back(paper.state({1024, 1024}));
  const Tensor input = paper.state({8, 1024});
  const Plan plan = paper.plan([&] {
    const Autocast mixed(DType::BF16);
    Tensor h = input;
    for (const Tensor& weight : weights) h = linear(h, weight);
    return h;
  });
  EXPECT_LE(plan.arena_bytes[0], 5 * 2 * kMiB) << describe(plan);
}

TEST_F(Training, SmallStepsShareADispatchWithinTheOperandLimit) {
  std::vector<Tensor> states;
  for (int64_t i = 1; i <= 20; ++i) states.push_back(paper.state({100 * i}));
  const auto decay = [&] {
    for (const Tensor& state : states) state.mul_(0.5);
  };
  EXPECT_THAT(labels(decay), SizeIs(3));
  EXPECT_THAT(labels([&] { x.mul_(0.5), y.slice(0, 0, 4000).mul_(0.5); }), SizeIs(2));

  const PaperDevice narrow({.max_operands = 4, .max_group_members = 8});
  for (Tensor& state : states) state = narrow.state(state.shape());
  EXPECT_THAT(narrow.plan(decay).steps, SizeIs(5));
}

TEST_F(Training, CostlyWorkOnOneNumberIsDoneOnce) {
  const Tensor step = paper.state({});
  EXPECT_THAT(labels([&] { x.mul_(1 - pow(0.9, step.expand(x.shape()))); }),
              ElementsAre(StartsWith("map pow"), "map mul"));
}

TEST_F(Training, WorkThatChangesNothingIsDropped) {
  EXPECT_THAT(labels([&] { return exp((x * 1 - 0) / 1); }), ElementsAre("map exp"));
  EXPECT_THAT(labels([&] { return exp(cat({x, y}, 1).slice(1, 256, 512)); }), ElementsAre("map exp"));
}

// A call with a computed input, one in memory, and two results, of which the first is fused.
class Calls : public Training {
 protected:
  static std::vector<Tensor> call(const Tensor& computed, const Tensor& placed, graph::Call::Form form) {
    auto parameters = std::make_shared<graph::Call>();
    parameters->label = "call";
    parameters->forms = {graph::Call::Form::Computed, form};
    parameters->results = {{DType::F32, computed.shape(), true}, {DType::I32, {computed.size(0)}}};
    const std::vector<graph::NodePtr> nodes = graph::call(parameters, {node_of(computed), node_of(placed)});
    return {tensor_of(nodes[0], computed.device()), tensor_of(nodes[1], computed.device())};
  }

  static constexpr auto kContiguous = graph::Call::Form::Contiguous;
};

TEST_F(Calls, TakeTheWorkBeforeAComputedInputAndAfterAFusedResult) {
  EXPECT_THAT(labels([&] { return tanh(call(exp(x), y, kContiguous)[0]); }),
              ElementsAre("exp > call > tanh"));
  EXPECT_THAT(labels([&] { return call(x, exp(y), kContiguous)[1] + 1; }),
              ElementsAre("map exp", "call", "map add"));
  EXPECT_THAT(labels([&] { return call(softmax(x), y, kContiguous); }),
              ElementsAre(StartsWith("row"), HasSubstr("call")));
}

TEST_F(Calls, CopyOnlyAnInputThatDoesNotLieAsAsked) {
  const auto steps = [&](const Tensor& placed, graph::Call::Form form) {
    return labels([&] { return call(x, placed, form); }).size();
  };
  EXPECT_EQ(steps(y.slice(0, 1, 9), kContiguous), 1);
  EXPECT_EQ(steps(y.flatten().slice(0, 4, 100), kContiguous), 2);
  EXPECT_EQ(steps(y.slice(1, 8, 24), kContiguous), 2);
  EXPECT_EQ(steps(y.slice(1, 8, 24), graph::Call::Form::Rows), 1);
  EXPECT_EQ(steps(y.transpose(0, 1), graph::Call::Form::Rows), 2);
}

TEST_F(Calls, NeverWriteWhatTheyRead) {
  for (const Tensor& target : {x, y}) {
    for (const double factor : {1, 2}) {
      const Plan plan = paper.plan([&] { target.copy_(call(x, y, kContiguous)[0] * factor); });
      ASSERT_THAT(plan.steps, SizeIs(2)) << describe(plan);
      Step first = plan.steps[0];
      ASSERT_THAT(first.label, HasSubstr("call"));
      for (const planner::Touch& touch : planner::touches(first))
        EXPECT_EQ(touch.writes, plan.buffers[*touch.buffer].arena != kNone);
    }
  }
}

}  // namespace
}  // namespace rondo
