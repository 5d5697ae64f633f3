#include "rondo/mode.h"
#include "tensor/gradient_check.h"

namespace rondo {
namespace {

using testing::ElementsAre;

class CompiledSteps : public Gradients {
 protected:
  // The gradient is x.
  void add_gradient(const Tensor& x) const { sum(weight * x).backward(); }

  void descend() const {
    const NoGrad no_grad;
    weight.sub_(weight.grad());
  }

  Tensor weight = leaf({10, 20});
  Tensor input = tensor<float>({1, 2}, {2});
};

TEST_F(CompiledSteps, LeaveGradientsThatOutliveTheNextCall) {
  Program step = compile([&](const Tensor& x) {
    weight.set_grad({});
    add_gradient(x);
    descend();
  });
  step.prepare({input});
  EXPECT_FALSE(weight.grad().defined()) << "tracing runs nothing";
  step(input);
  const Tensor first = weight.grad();
  step(input * 2);
  EXPECT_THAT(weight.grad().to_vector(), ElementsAre(2, 4));
  step(input * 3);
  EXPECT_THAT(first.to_vector(), ElementsAre(1, 2));
  EXPECT_THAT(weight.grad().to_vector(), ElementsAre(3, 6));
  EXPECT_THAT(weight.to_vector(), ElementsAre(4, 8));
  EXPECT_EQ(step.traces(), 1);
}

TEST_F(CompiledSteps, StoreNoGradientThatTheyClear) {
  weight = ones({1 << 20}).requires_grad_();
  const Device device = Device::get_default();
  device.synchronize();
  const int64_t before = device.memory_used();
  Program step = compile([&] {
    add_gradient(full({}, 2));
    descend();
    weight.set_grad({});
  });
  step.run(3);
  EXPECT_LT(device.memory_used() - before, 1 << 20);
  EXPECT_FALSE(weight.grad().defined());
  EXPECT_EQ(weight.select(0, 5).item(), -5);
  EXPECT_EQ(step.traces(), 1);
}

TEST_F(CompiledSteps, AddUpGradientsWithEachOtherAndWithEagerCode) {
  Program micro_batch = compile([&] { add_gradient(input); });
  Program update = compile([&] {
    descend();
    weight.set_grad({});
  });
  for (int round = 0; round < 3; ++round) {
    micro_batch.run(3);
    EXPECT_THAT(weight.grad().to_vector(), ElementsAre(3, 6));
    if (round > 0) add_gradient(-input);
    micro_batch();
    update();
  }
  EXPECT_THAT(weight.to_vector(), ElementsAre(0, 0));
  for (int round = 0; round < 3; ++round) {
    add_gradient(input);
    update();
  }
  EXPECT_THAT(weight.to_vector(), ElementsAre(-3, -6));
  EXPECT_LE(micro_batch.traces() + update.traces(), 3);
}

TEST_F(CompiledSteps, CanZeroAGradientInPlace) {
  const Tensor buffer = zeros({2});
  weight.set_grad(buffer);
  Program step = compile([&] {
    buffer.fill_(0);
    add_gradient(input);
  });
  step.run(2);
  EXPECT_THAT(buffer.to_vector(), ElementsAre(1, 2));
  for (const float start : {5.0F, 6.0F, 7.0F}) {
    weight.set_grad(full({2}, start));
    step();
    EXPECT_THAT(weight.grad().to_vector(), ElementsAre(start + 1, start + 2));
  }
  EXPECT_EQ(step.traces(), 2);
}

TEST_F(CompiledSteps, GiveGradientsToTheirInputs) {
  Program step = compile([](const Tensor& x) { sum(x * x).backward(); });
  step(weight);
  step(weight);
  EXPECT_THAT(weight.grad().to_vector(), ElementsAre(40, 80));
  weight.set_grad({});
  step(weight * 0.5);
  EXPECT_THAT(weight.grad().to_vector(), ElementsAre(5, 10));

  const Tensor outside = exp(weight);
  EXPECT_ERROR(compile([&] { sum(outside).backward(); })(), "through exp, which ran outside it");
}

TEST_F(CompiledSteps, AreDifferentiableFromOutside) {
  const Tensor matrix = random({3, 2}).requires_grad_();
  const Tensor outside = sin(matrix);
  const auto model = [&](const Tensors& x) {
    const Tensor hidden = layer_norm(tanh(linear(x[0], matrix)) * (rand({3}) + 1));
    return Tensors{matmul(hidden, outside), x[0] > 1, exp(hidden)};
  };
  Program compiled(model);
  const Tensor x = random({4, 2}).requires_grad_();
  const auto gradients = [&](const Program::Function& function) {
    manual_seed(2);
    const Tensor y = function({function({x})[0]})[0];
    const Tensor before = matrix.detach().clone();
    matrix.detach().fill_(0);
    const Tensors found = grad({sum(y * y)}, {x, matrix}, {.retain_graph = true});
    matrix.detach().copy_(before);
    return cat(found);
  };
  expect_near(gradients([&](const Tensors& inputs) { return compiled.call(inputs); }), gradients(model),
              1e-4F);
  EXPECT_EQ(compiled.traces(), 1);
  EXPECT_ERROR(grad({sum(compiled.call({x})[0])}, {x}, {.create_graph = true}), "create_graph cannot pass");
  const NoGrad no_grad;
  EXPECT_FALSE(compiled.call({x})[0].requires_grad());
}

TEST_F(CompiledSteps, TraceAgainWhenAnythingButValuesChanges) {
  const Mode doubled;
  Program scaled = compile([&](const Tensor& x) { return x * weight * (doubled.get() + 1); });
  const auto traces_after_call = [&](std::string_view key = {}) {
    scaled.call({input}, key);
    return scaled.traces();
  };
  EXPECT_EQ(traces_after_call(), 1);
  EXPECT_EQ(traces_after_call("other"), 2);
  doubled.set(1);
  EXPECT_THAT(scaled(input).to_vector(), ElementsAre(20, 80));
  doubled.set(0);
  EXPECT_EQ(traces_after_call(), 3);
  EXPECT_EQ(scaled.last_trace(), 1);
  weight.requires_grad_(false);
  EXPECT_FALSE(scaled(input).requires_grad());
  weight.requires_grad_();
  sum(scaled(input)).backward();
  EXPECT_THAT(weight.grad().to_vector(), ElementsAre(1, 2));
  weight.set_data(ones({2}));
  EXPECT_THAT(scaled(input).to_vector(), ElementsAre(1, 2));
  const Autocast autocasting(DType::F16);
  EXPECT_EQ(traces_after_call(), 6);

  Program same = compile([](const Tensor& x) { return x; });
  for (size_t i = 0; i <= Program::kMostVariants; ++i) same.prepare({input}, std::to_string(i));
  same.prepare({input}, "1");
  same.prepare({input}, "0");
  EXPECT_EQ(same.traces(), Program::kMostVariants + 2);
}

TEST_F(CompiledSteps, MakeTheirStateOnce) {
  Tensor total;
  Program step = compile([&] {
    input.add_(1);
    if (!total.defined()) untraced([&] { total = input * 100; });
    total.add_(input);
  });
  step.run(2);
  EXPECT_THAT(total.to_vector(), ElementsAre(105, 207));
}

TEST_F(CompiledSteps, LendResultsThatCanBeMutatedAndCaptured) {
  Program twice = compile([](const Tensor& x) { return x * 2; });
  const Tensor captured = twice(input);
  Program read = compile([&] { return captured + 1; });
  read.prepare();
  const Tensor written = twice(input * 2);
  written.slice(0, 0, 1).write<float>({0});
  const Tensor mutated = twice(input * 3).add_(1);
  twice(input * 4);
  EXPECT_THAT(cat({read(), written, mutated}).to_vector(), ElementsAre(3, 5, 0, 8, 7, 13));
}

}  // namespace
}  // namespace rondo
