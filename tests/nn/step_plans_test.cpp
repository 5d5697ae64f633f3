// The plans of whole training steps on a large GPU. Lost fusion is otherwise silent.
#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <set>
#include <utility>

#include "base/arithmetic.h"
#include "plan/paper_device.h"
#include "rondo/attention.h"
#include "rondo/autograd.h"
#include "rondo/convolution.h"
#include "rondo/functional.h"
#include "rondo/optim.h"

namespace rondo {
namespace {

class StepPlans : public testing::Test {
 protected:
  using Layer = std::function<Tensor(const Tensor&)>;

  Tensor parameter(Shape shape) {
    return parameters_.emplace_back(paper_.state(std::move(shape)).requires_grad_());
  }

  Layer dense(int64_t inputs, int64_t outputs) {
    const Tensor weight = parameter({outputs, inputs});
    return [weight, bias = parameter({outputs})](const Tensor& x) { return linear(x, weight, bias); };
  }

  Layer norm(int64_t width) {
    const Tensor weight = parameter({width});
    return [weight, bias = parameter({width})](const Tensor& x) { return layer_norm(x, weight, bias); };
  }

  Layer image_stage(int64_t inputs, int64_t outputs) {
    const std::vector state = {parameter({outputs, inputs, 3, 3}),
                               parameter({outputs}),
                               paper_.state({outputs}),
                               paper_.state({outputs}),
                               parameter({outputs}),
                               parameter({outputs})};
    return [state, batches = paper_.state({}, DType::I64)](const Tensor& x) {
      batches.add_(1);
      const Tensor y = conv2d(x, state[0], state[1], {.padding = {1}});
      return max_pool2d(relu(batch_norm(y, state[2], state[3], state[4], state[5], true)), {{2}});
    };
  }

  Layer block(int64_t width, int64_t heads) {
    const std::vector layers = {norm(width), dense(width, 3 * width), dense(width, width),
                                norm(width), dense(width, 4 * width), dense(4 * width, width)};
    return [=](const Tensor& x) {
      const Tensor parts = layers[1](layers[0](x));
      const auto part = [&](int64_t i) {
        return parts.slice(2, i * width, (i + 1) * width)
            .reshape({x.size(0), x.size(1), heads, -1})
            .transpose(1, 2);
      };
      const Tensor attended = scaled_dot_product_attention(part(0), part(1), part(2), {.is_causal = true});
      const Tensor y = x + layers[2](attended.transpose(1, 2).reshape(x.shape()));
      return y + layers[5](gelu(layers[4](layers[3](y)), Gelu::Tanh));
    };
  }

  // One step of AdamW on the cross-entropy of the model's rows.
  Plan step(const Layer& model, const Tensor& x, int64_t rows, std::optional<DType> mixed = {}) {
    optim::AdamW optimizer(std::exchange(parameters_, {}));
    const Tensor labels = paper_.state({rows}, DType::I64);
    return paper_.plan([&] {
      const Tensor loss = [&] {
        const Autocast precision(mixed);
        return cross_entropy(model(x), labels);
      }();
      loss.backward();
      optimizer.step();
      optimizer.zero_grad();
      return loss.detach();
    });
  }

  Plan gpt2(int depth) {
    const Tensor tokens = parameter({50'257, 768});
    const Tensor positions = parameter({1024, 768});
    std::vector<Layer> layers;
    for (int i = 0; i < depth; ++i) layers.push_back(block(768, 12));
    layers.push_back(norm(768));
    const auto model = [&](const Tensor& ids) {
      Tensor x = embedding(ids, tokens) + embedding(arange(1024, DType::I64, ids.device()), positions);
      for (const Layer& layer : layers) x = layer(x);
      return linear(x, tokens).flatten(0, 1);
    };
    return step(model, paper_.state({8, 1024}, DType::I64), 8 * 1024, DType::BF16);
  }

  const PaperDevice paper_{{.max_group_members = 8,
                            .half_matmul_rounding = Rounding::F16,
                            .multiplies_bf16 = true,
                            .multiprocessors = 132}};
  std::vector<Tensor> parameters_;
};

TEST_F(StepPlans, Mlp) {
  const std::vector layers = {dense(784, 256), dense(256, 10)};
  const Plan plan =
      step([&](const Tensor& x) { return layers[1](relu(layers[0](x))); }, paper_.state({128, 784}), 128);
  EXPECT_LE(plan.steps.size(), 8) << describe(plan);
}

TEST_F(StepPlans, Cnn) {
  const std::vector layers = {image_stage(1, 32), image_stage(32, 64), dense(64 * 7 * 7, 128),
                              dense(128, 10)};
  const auto model = [&](const Tensor& x) {
    return layers[3](relu(layers[2](layers[1](layers[0](x)).flatten(1))));
  };
  const Plan plan = step(model, paper_.state({128, 1, 28, 28}), 128);
  EXPECT_LE(plan.steps.size(), 26) << describe(plan);
}

TEST_F(StepPlans, Gpt2RepeatsItsLayersAndKeepsLittle) {
  const Plan two = gpt2(2);
  const Plan twelve = gpt2(12);
  EXPECT_LE((twelve.steps.size() - two.steps.size()) / 10, 31) << describe(two);
  EXPECT_LE(twelve.arena_bytes[0], 38 * kGiB / 10);

  const auto kinds = [](const Plan& plan) {
    std::set<std::string> labels;
    for (const Step& each : plan.steps) labels.insert(each.label);
    return labels;
  };
  EXPECT_EQ(kinds(twelve), kinds(two));
}

}  // namespace
}  // namespace rondo
