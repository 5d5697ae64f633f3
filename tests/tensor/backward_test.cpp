#include <malloc.h>

#include "tensor/gradient_check.h"

namespace rondo {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

using BackwardPasses = Gradients;

TEST_F(BackwardPasses, AddToLeavesAndLeaveOtherTensorsAlone) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor kept = a + b;
  const Tensor dropped = kept * 2;
  kept.retain_grad();
  sum(dropped).backward();
  EXPECT_THAT(kept.grad().to_vector(), ElementsAre(2, 2));
  EXPECT_FALSE(dropped.grad().defined());
  sum(a * a).backward();
  EXPECT_THAT(a.grad().to_vector(), ElementsAre(4, 6));
  EXPECT_THAT(b.grad().to_vector(), ElementsAre(2, 2)) << "the two gradients share no storage";

  EXPECT_TRUE(a.is_leaf() && !kept.is_leaf() && !kept.detach().requires_grad());
  EXPECT_EQ(dropped.grad_name(), "mul");
  const NoGrad no_grad;
  EXPECT_FALSE((a * b).requires_grad() || a.flip(0).requires_grad());
}

TEST_F(BackwardPasses, UseTheValuesAtTheCall) {
  const Tensor x = leaf({1, 2});
  const Tensor factor = tensor<float>({3, 4}, {2});
  const Tensor hidden = exp(x * 0);
  const Tensor y = sum(x * factor * x + hidden * x);
  Device::get_default().synchronize();
  factor.write<float>({0, 0});
  hidden.detach().fill_(7);
  compile([&] { x.detach().mul_(10); })();
  y.backward();
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(7, 17));
}

TEST_F(BackwardPasses, RunHooksAndCustomRules) {
  const Tensor x = leaf({1, 2});
  const Tensors parts = custom_gradient(
      "reverse", {x}, Saves::Nothing,
      [&] {
        return Tensors{x, x > 1, x * 2};
      },
      [](const Backward& backward) {
        EXPECT_FALSE(backward.gradients[2].defined());
        return Tensors{-backward.gradients[0]};
      });
  EXPECT_FALSE(parts[1].requires_grad());
  parts[0].register_hook([](const Tensor& g) { return g * 3; });
  sum(parts[0].slice(0, 1, 2)).backward();
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(0, -3));
}

TEST_F(BackwardPasses, RefuseWhatHasNoAnswer) {
  const Tensor x = leaf({1, 2});
  EXPECT_ERROR(x.add_(1), "add_: cannot mutate a leaf of shape [2]");
  EXPECT_ERROR(x.select(0, 0).fill_(1), "cannot mutate a leaf");
  EXPECT_ERROR((x * x).backward(), "an output of shape [2] needs a gradient");
  EXPECT_ERROR(ones({}).backward(), "requires no gradient");
  EXPECT_ERROR(arange(2).requires_grad_(), "expected a float tensor");
  EXPECT_ERROR((x * x).requires_grad_(false), "the result of mul is no leaf");
  EXPECT_ERROR(grad({sum(x)}, {leaf({1})}), "no output depends on input 0");
  EXPECT_FALSE(grad({sum(x)}, {leaf({1})}, {.allow_unused = true})[0].defined());

  const Tensor y = sum(x * x);
  backward({y}, {.retain_graph = true});
  y.backward();
  EXPECT_ERROR((y + sum(x)).backward(), "freed what mul saved; give that pass retain_graph");
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(4, 8)) << "a refused pass changes nothing";

  const Tensor logits = x.unsqueeze(0);
  EXPECT_ERROR(sample(logits, logits, zeros({1, 5})).log_probability.backward(), "sample has no gradient");
  const Tensor cache = zeros({1, 64, 1, 8}, DType::F16);
  const PagedTokens tokens = {zeros({1, 1}, DType::I32), zeros({1}, DType::I32), zeros({1}, DType::I32)};
  paged_write(cache, ones({1, 1, 8}).requires_grad_(), tokens);
  EXPECT_ERROR(sum(paged_attention(ones({1, 1, 8}), cache, cache, tokens, 1)).backward(), "has no gradient");
  EXPECT_TRUE(is_grad_enabled());
}

TEST_F(BackwardPasses, DoNotRecurseOnLongChains) {
  const Tensor x = leaf({1});
  const auto chain = [&] {
    Tensor y = x;
    for (int i = 0; i < 30000; ++i) y = y.flip(0);
    return y;
  };
  chain();
  chain().backward();
  EXPECT_EQ(x.grad().item(), 1);
}

TEST_F(BackwardPasses, ThatNeverRunHoldNoMemory) {
  const Device device = Device::get_default();
  const Tensor weight = random({16}).requires_grad_();
  const auto run = [&](int passes) {
    for (int i = 0; i < passes; ++i) exp(weight);
    exp(weight * weight).to_vector();
  };
  run(10);
  const size_t host = mallinfo2().uordblks;
  const int64_t on_device = device.memory_used();
  run(10000);
  EXPECT_LT(mallinfo2().uordblks, host + 10000) << "less than a byte for each pass";
  EXPECT_EQ(device.memory_used(), on_device);
}

TEST_F(BackwardPasses, JoinSlicesAndTransposeWithoutCopies) {
  const Tensor x = random({2, 8, 16});
  const Tensor weight = random({48, 16}).requires_grad_();
  Program step = compile([&] {
    const Tensor parts = matmul(x, weight.transpose(0, 1)).reshape({2, 8, 3, 4, 4}).permute({2, 0, 3, 1, 4});
    const Tensors heads = {parts.select(0, 0), parts.select(0, 1), parts.select(0, 2)};
    const Tensor g = x.reshape({2, 4, 8, 4});
    return grad(heads, {weight}, {.grad_outputs = {g, g, g}});
  });
  EXPECT_THAT(step.describe(), Not(HasSubstr("add")));
  EXPECT_LE(step.dispatches(), 4) << step.describe();
  EXPECT_EQ(step.scratch_bytes(), 2 * 8 * 48 * 4) << step.describe();
}

// Loops that write an array [count, width] row by row, from x [width].
Tensor written_in_rows(const std::string& loop, const Tensor& x, int64_t count) {
  const Tensor rows = ones({count, x.size(0)});
  for (int64_t i = 1; i < count; ++i) {
    const Tensor row = rows.select(0, i);
    if (loop == "fills") row.copy_(x * i);
    if (loop == "adds") row.add_(x * i);
    if (loop == "recurs") row.copy_(sin(rows.select(0, i - 1)) * x);
    if (loop == "indexes") rows.index_copy_(0, full({1}, static_cast<double>(i), DType::I32), x * i);
  }
  return rows;
}

TEST_F(BackwardPasses, ThroughWritesOfRowsDoLinearWork) {
  const Tensor x = random({256}).requires_grad_();
  for (const std::string loop : {"fills", "adds", "recurs", "indexes"}) {
    SCOPED_TRACE(loop);
    const auto traffic = [&](int64_t count) {
      const auto gradient = [&] {
        const Tensor rows = written_in_rows(loop, x, count);
        return grad({sum(rows * rows)}, {x});
      };
      Program program = compile(gradient);
      expect_near(program() / count, gradient()[0] / count);
      int64_t bytes = 0;
      for (const StepTime& step : program.profile()) bytes += step.bytes;
      return bytes;
    };
    EXPECT_LT(traffic(160), 5 * traffic(40));
    check([&](const Tensors& at) { return written_in_rows(loop, at[0], 12) / 12; }, {{3}});
  }
}

TEST_F(BackwardPasses, UnderAutocastRoundOnlyActivations) {
  const Tensor x = random({8, 4});
  const Tensor weight = random({3, 4}).requires_grad_();
  const Tensor bias = random({3}).requires_grad_();
  const Tensor g = random({8, 3}).to(DType::BF16);
  const auto rounded = [](const Tensor& y) { return y.detach().to(DType::BF16).to(DType::F32); };
  const Tensor expected = rounded(linear(rounded(x), rounded(weight), bias));
  const Tensor expected_gradient = matmul(rounded(g).transpose(0, 1), rounded(x));

  const Autocast autocasting(DType::BF16);
  const Tensor y = linear(x, weight, bias);
  EXPECT_EQ(y.dtype(), DType::BF16);
  EXPECT_EQ(softmax(y).dtype(), DType::F32);
  expect_near(y, expected);
  y.backward(g);
  expect_near(weight.grad(), expected_gradient);
  weight.set_grad({});
  matmul(x, weight.transpose(0, 1)).backward(g);
  expect_near(weight.grad(), expected_gradient);

  weight.detach().fill_(2);
  EXPECT_THAT(autocast(weight).to_vector(), testing::Each(2)) << "a new version is converted again";
  EXPECT_ERROR(set_autocast_type(DType::I8), "must be f16 or bf16");
}

TEST_F(BackwardPasses, PassThroughScans) {
  const auto recurrence = [](const Tensors& x) {
    const auto body = [&](const Tensors& carry, const Tensors& slices) -> Scanned {
      const Tensor next = tanh(carry[0] * x[1] - slices[0]);
      return {{next}, {next * 2}};
    };
    const Scanned result = scan(body, {zeros({2})}, {x[0]});
    return result.outputs[0] + result.carry[0];
  };
  check(recurrence, {{4, 2}, {2}});
  EXPECT_ERROR(scan(
                   [](const Tensors&, const Tensors& slices) {
                     return Scanned{slices, {}};
                   },
                   {zeros({3})}, {zeros({4, 2})}),
               "turned a carry of f32 [3] into f32 [2]");
}

TEST_F(BackwardPasses, ThroughCheckpointsSeeWhatTheFirstRunSaw) {
  const Tensor x = random({4, 3}).requires_grad_();
  const Tensor weight = random({3, 3}).requires_grad_();
  const Tensor scale = ones({});
  int runs = 0;
  const auto block = [&](const Tensors& inputs) {
    ++runs;
    scale.add_(1);
    return Tensors{sin(linear(where(rand({4, 3}) < 0.5, inputs[0], 0), weight) * scale)};
  };
  const auto outcome = [&](bool saving, bool compiled) {
    manual_seed(1);
    scale.fill_(1);
    const auto step = [&] {
      const Tensor y = (saving ? checkpoint(block, {x * 2}) : block({x * 2}))[0];
      scale.mul_(3);
      const Tensors gradients = grad({sum(y * rand({4, 3}))}, {x, weight});
      return cat({gradients[0].flatten(), gradients[1].flatten(), scale.flatten(), rand({2})});
    };
    return compiled ? compile(step)() : step();
  };
  const Tensor expected = outcome(false, false);
  expect_near(outcome(true, false), expected);
  expect_near(outcome(true, true), expected);
  EXPECT_EQ(runs, 5);
  check(
      [](const Tensors& at) {
        return checkpoint([](const Tensors& y) { return Tensors{exp(y[0] * y[1])}; }, at)[0];
      },
      {{2}, {2}});
}

TEST_F(BackwardPasses, ThroughCheckpointsNeedLessMemory) {
  const Tensor x = random({256, 8});
  Tensors weights;
  for (int i = 0; i < 8; ++i) weights.push_back(random({128, 8}).requires_grad_());
  const auto scratch_bytes = [&](bool saving) {
    return compile([&] {
             Tensor y = x;
             for (const Tensor& weight : weights) {
               const auto block = [weight](const Tensors& inputs) {
                 return Tensors{matmul(tanh(linear(inputs[0], weight)), weight)};
               };
               y = (saving ? checkpoint(block, {y}) : block({y}))[0];
             }
             return grad({sum(y * y)}, weights);
           })
        .scratch_bytes();
  };
  EXPECT_LT(scratch_bytes(true), scratch_bytes(false) / 2);
}

}  // namespace
}  // namespace rondo
