#include <limits>

#include "tensor/access.h"
#include "tensor/gradient_check.h"

namespace rondo {
namespace {

using testing::ElementsAre;
using testing::IsNan;

constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();

Floats gradient_of(const Tensor& y, const Tensor& x) { return grad({sum(y)}, {x})[0].to_vector(); }

TEST_F(Gradients, OfUnaryOperations) {
  using Unary = Tensor (*)(const Tensor&);
  for (const Unary function :
       std::vector<Unary>{operator-, abs, exp, log, sqrt, rsqrt, sin, cos, tanh, erf, sigmoid, relu, silu})
    check([&](const Tensors& x) { return function(x[0]); }, {{5}});
  for (const Gelu form : {Gelu::Erf, Gelu::Tanh})
    check([&](const Tensors& x) { return gelu(3 * x[0] - 3, form); }, {{5}});
}

TEST_F(Gradients, OfBinaryOperationsWithBroadcasting) {
  using Binary = Tensor (*)(const Operand&, const Operand&);
  for (const Binary function :
       std::vector<Binary>{operator+, operator-, operator*, operator/, pow, atan2, maximum, minimum}) {
    check([&](const Tensors& x) { return function(x[0], x[1]); }, {{2, 1, 3}, {2, 1}});
    check([&](const Tensors& x) { return function(x[0], 2) + function(0.4, x[0]); }, {{3}});
  }
  check([](const Tensors& x) { return where(arange(3) == 1, x[0], x[1]); }, {{2, 3}, {}});
}

TEST_F(Gradients, FollowPyTorchAtTiesZerosAndNan) {
  const Tensor x = leaf({-1, 0, 1, kNotANumber});
  EXPECT_THAT(gradient_of(relu(x), x), ElementsAre(0, 0, 1, 1));
  EXPECT_THAT(gradient_of(abs(x), x), ElementsAre(-1, 0, 1, 0));
  EXPECT_THAT(gradient_of(maximum(x, 0), x), ElementsAre(0, 0.5, 1, 1));
  EXPECT_THAT(gradient_of(minimum(0, x), x), ElementsAre(1, 0.5, 0, 1));
  EXPECT_THAT(gradient_of(clamp(x, -1, 1), x), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(gradient_of(clamp(x.slice(0, 0, 3), zeros({}), ones({})), x), ElementsAre(0, 0.5, 0.5, 0));
  EXPECT_THAT(gradient_of(pow(x, 0), x), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(gradient_of(pow(x, zeros({4})), x), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(gradient_of(pow(0, x.slice(0, 1, 3)), x), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(gradient_of(floor(x) + round(x) + floor_divide(x, 2), x), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(gradient_of(where(x > 0, x, 0), x), ElementsAre(0, 0, 1, 0));
  EXPECT_THAT(gradient_of(amax(x), x), testing::Each(IsNan()));

  const Tensor tied = leaf({3, 1, 3, 1});
  EXPECT_THAT(gradient_of(amax(tied) + 2 * amin(tied), tied), ElementsAre(0.5, 1, 0.5, 1));
  const Tensor low = leaf({2});
  const Tensor high = leaf({2.5});
  EXPECT_THAT(gradient_of(clamp(tied, low, high), low), ElementsAre(2));
  EXPECT_THAT(gradient_of(clamp(tied, high, low), low), ElementsAre(4));
}

TEST_F(Gradients, OfReductionsAndRows) {
  check([](const Tensors& x) { return sum(x[0], 1) + mean(x[0], -2) * amax(x[0], 1); }, {{2, 3, 2}});
  check([](const Tensors& x) { return amin(x[0], 0, true) * sum(x[0], 0, true) + mean(x[0]); }, {{2, 3}});
  for (const int axis : {0, -1}) {
    check([&](const Tensors& x) { return softmax(2 * x[0], axis); }, {{3, 4}});
    check([&](const Tensors& x) { return log_softmax(x[0], axis); }, {{3, 4}});
  }
  check([](const Tensors& x) { return rms_norm(x[0], x[1]) + rms_norm(x[0]); }, {{2, 5}, {5}});
  check([](const Tensors& x) { return layer_norm(x[0], x[1], x[2], 0.1F); }, {{2, 2, 5}, {5}, {5}});
  for (const RopeLayout layout : {RopeLayout::Halves, RopeLayout::Adjacent})
    check([&](const Tensors& x) { return rope(x[0], x[1], x[2], layout); },
          {{2, 2, 4}, {2, 1, 2}, {2, 1, 2}});
}

TEST_F(Gradients, OfProducts) {
  check([](const Tensors& x) { return linear(x[0], x[1], x[2]); }, {{2, 3, 2}, {4, 2}, {4}});
  check([](const Tensors& x) { return linear(x[0], x[1]); }, {{3}, {2, 3}});
  const std::vector<std::vector<Shape>> cases = {{{3}, {3}},          {{2, 3}, {3}},
                                                 {{3}, {2, 3, 2}},    {{2, 3}, {3, 4}},
                                                 {{2, 3}, {2, 3, 2}}, {{2, 1, 2, 3}, {2, 3, 2}},
                                                 {{0, 3}, {3, 2}}};
  for (const std::vector<Shape>& shapes : cases)
    check([](const Tensors& x) { return matmul(x[0], x[1]); }, shapes);
  check([](const Tensors& x) { return matmul(x[0].transpose(0, 1), x[1].transpose(0, 1)); },
        {{3, 2}, {4, 3}});
  check([](const Tensors& x) { return matmul(x[0].transpose(1, 2), x[1].transpose(1, 2)); },
        {{2, 3, 2}, {2, 4, 3}});
}

TEST_F(Gradients, PassThroughQuantisedWeights) {
  std::vector<std::byte> blocks;
  for (int row = 0; row < 3; ++row) {
    blocks.insert(blocks.end(), {std::byte{0x00}, std::byte{0x3C}});  // A scale of 1.
    for (int column = 0; column < 32; ++column) blocks.push_back(static_cast<std::byte>(row + column));
  }
  const Tensor weight = Tensor::from_weights(DType::Q8_0, {3, 32}, blocks);
  const Tensor x = random({2, 32}).requires_grad_();
  const Tensor g = random({2, 3});
  linear(x, weight).backward(g);
  expect_near(x.grad(), matmul(g, weight.to(DType::F32)));
}

TEST_F(Gradients, OfViews) {
  check([](const Tensors& x) { return x[0].permute({2, 0, 1}).flip(1).reshape({4, -1}); }, {{2, 3, 2}});
  check(
      [](const Tensors& x) {
        return x[0].slice(1, 1, 5, 2).flip(1).unsqueeze(0).expand({3, -1, -1});
      },
      {{2, 5}});
  check([](const Tensors& x) { return x[0].expand({2, 3, 4}).select(2, 1) * x[0].squeeze(1); }, {{3, 1}});
  check([](const Tensors& x) { return x[0].slice(0, 0, 3) * x[0].slice(0, 1, 4) + x[0].select(0, 2); },
        {{5}});
  check([](const Tensors& x) { return x[0].slice(1, 0, 2) * x[0].slice(1, 2, 4) * x[0].slice(1, 0, 2); },
        {{3, 4}});
  check([](const Tensors& x) { return cat({x[0].slice(0, 0, 0), x[1]}); }, {{2}, {2}});
  check([](const Tensors& x) { return softmax(x[0], 0).select(1, 1); }, {{3, 2}});
  check(
      [](const Tensors& x) {
        return cat({x[0], x[1], x[0]}, 1) * stack({x[1], x[1]}).select(0, 1);
      },
      {{2, 2}, {2, 1}});
  check([](const Tensors& x) { return roll(pad(x[0], 1, 2, 1, 0.5), -2, 1); }, {{2, 3}});
}

TEST_F(Gradients, OfSelections) {
  const Tensor index = tensor<int64_t>({2, 0, 2, 7}, {2, 2});
  check([&](const Tensors& x) { return index_select(x[0], 1, index); }, {{2, 3}});
  check([&](const Tensors& x) { return gather(x[0], 1, index); }, {{3, 3}});
  const Tensor distinct = tensor<int64_t>({2, 0}, {2});
  check([&](const Tensors& x) { return exp(x[0]).index_copy_(1, distinct, x[1]); }, {{2, 3}, {2}});
  check([&](const Tensors& x) { return exp(x[0]).scatter_(1, distinct.unsqueeze(1), x[1]); },
        {{2, 3}, {2, 1}});
  check([](const Tensors& x) { return TensorAccess::viewed(x[0], {{3, 3}, {1, 1}}); }, {{5}});
}

TEST_F(Gradients, OfLeavesThatAreViews) {
  const Tensor data = counting({3, 4});
  const Tensor x = data.slice(1, 1, 4, 2).transpose(0, 1).flip(1).requires_grad_();
  EXPECT_FALSE(data.requires_grad());
  sum(x.select(0, 1) * counting({3}) + x.flip(1).select(1, 0).select(0, 0)).backward();
  EXPECT_THAT(x.grad().to_vector(), ElementsAre(0, 0, 3, 0, 1, 2));
}

TEST_F(Gradients, OfMutations) {
  check([](const Tensors& x) { return x[0].clone().mul_(x[1]).add_(x[0]).div_(x[1] + 1).sub_(x[1]); },
        {{2, 3}, {3}});
  check(
      [](const Tensors& x) {
        Tensor y = exp(x[0]);
        const Tensor column = y.select(1, 0);
        y.select(0, 1).mul_(x[1]);
        y.transpose(0, 1).slice(0, 2, 3).fill_(1);
        return y * column.unsqueeze(1);
      },
      {{2, 3}, {3}});
  check(
      [](const Tensors& x) {
        Tensor y = zeros({3, 2});
        const Tensor early = y.flip(0);
        y.select(0, 0).copy_(x[0]);
        y.slice(0, 1, 3).copy_(y.select(0, 0) * x[1]);
        return early * 1;
      },
      {{2}, {}});
  check(
      [](const Tensors& x) {
        Tensor y = softmax(x[0], 0);
        y.select(0, 1).add_(x[1]);
        return y;
      },
      {{3, 2}, {2}});
  check([](const Tensors& x) { return x[0].clone().copy_(x[1]); }, {{2, 3}, {3}});
}

}  // namespace
}  // namespace rondo
