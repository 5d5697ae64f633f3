#include "rondo/convolution.h"

#include <gmock/gmock.h>

#include "rondo/autograd.h"
#include "rondo/ops.h"
#include "tensor/on_cpu.h"

namespace rondo {
namespace {

using testing::ElementsAre;

class Convolutions : public OnCpu {};

TEST_F(Convolutions, SlideTheFilterUnflipped) {
  const Tensor x = tensor<float>({1, 2, 3, 4}, {1, 4});
  const Tensor weight = tensor<float>({10, 1}, {1, 1, 2});
  EXPECT_THAT(conv1d(x, weight, full({1}, 0.5)).to_vector(), ElementsAre(12.5, 23.5, 34.5));
  EXPECT_THAT(conv1d(x, weight, {}, {.same_padding = true}).to_vector(), ElementsAre(12, 23, 34, 40));
  EXPECT_THAT(conv1d(x, weight, {}, {.stride = {2}, .padding = {1}, .dilation = {3}}).to_vector(),
              ElementsAre(3, 20));
  EXPECT_THAT(
      conv_transpose1d(x, weight, {}, {.stride = {2}, .padding = {1}, .output_padding = {1}}).to_vector(),
      ElementsAre(1, 20, 2, 30, 3, 40, 4));
}

// The input gradient of a strided convolution is rearranged into phases. Small integers keep these sums
// exact.
TEST_F(Convolutions, TheInputGradientIsTheAdjoint) {
  const auto integers = [](const Shape& shape) { return floor(rand(shape) * 9) - 4; };
  manual_seed(1);
  for (const int64_t taps : {1, 2, 3, 5}) {
    for (const int64_t stride : {2, 3, 9}) {
      for (const int64_t padding : {0, 1, 4}) {
        const Tensor x = integers({2, 4, 7, 8}).requires_grad_();
        const Tensor y = conv2d(
            x, integers({6, 2, taps, 3}), {},
            {.stride = {stride, 2}, .padding = {padding, 1}, .dilation = {1, 1 + taps % 2}, .groups = 2});
        const Tensor total = sum(y * integers(y.shape()));
        EXPECT_EQ(sum(grad({total}, {x})[0] * x).item(), total.item())
            << taps << " taps, stride " << stride << ", padding " << padding;
      }
    }
  }
}

TEST_F(Convolutions, AnEmptyBatchHasAWeightGradientOfZero) {
  const Tensor weight = ones({2, 1, 1, 1}).requires_grad_();
  const Tensor y = conv2d(empty({0, 1, 5, 4}), weight, {}, {.stride = {2}});
  EXPECT_EQ(y.shape(), (Shape{0, 2, 3, 2}));
  EXPECT_THAT(grad({sum(y)}, {weight})[0].to_vector(), ElementsAre(0, 0));
}

// With y = x * w, both gradients of sum(y^2) / 2 are differentiated again, and compared with the same on
// matmul.
TEST_F(Convolutions, DifferentiateTwice) {
  const Tensor x = tensor<float>({1, -2, 3, 2}, {1, 1, 4}).requires_grad_();
  const Tensor weight = tensor<float>({2, -1}, {1, 1, 2}).requires_grad_();
  const auto second_order = [&](const Tensor& y) {
    const std::vector<Tensor> first = grad({sum(y * y) / 2}, {x, weight}, {.create_graph = true});
    const std::vector<Tensor> second =
        grad({sum(first[0] * first[0]) + sum(first[1] * first[1])}, {x, weight});
    return cat({second[0].flatten(), second[1].flatten()}).to_vector();
  };
  const Tensor windows = stack({x.flatten().slice(0, 0, 3), x.flatten().slice(0, 1, 4)}, 1);
  EXPECT_EQ(second_order(conv1d(x, weight)), second_order(matmul(windows, weight.flatten())));
}

TEST_F(Convolutions, FollowAutocast) {
  const Autocast half(DType::BF16);
  const Tensor weight = ones({1, 1, 2, 2}).requires_grad_();
  const Tensor y = conv2d(ones({1, 3, 3}), weight, ones({1}));
  EXPECT_EQ(y.dtype(), DType::BF16);
  EXPECT_THAT(y.to_vector(), ElementsAre(5, 5, 5, 5));
  EXPECT_EQ(grad({sum(y)}, {weight})[0].dtype(), DType::F32);
}

TEST_F(Convolutions, RefuseBadArgumentsByName) {
  const Tensor x = empty({2, 4, 6, 6});
  const Tensor weight = empty({6, 4, 3, 3});
  EXPECT_ERROR(conv2d(x, weight, {}, {.stride = {0}}), "conv2d: stride is [0]");
  EXPECT_ERROR(conv2d(x, weight, {}, {.padding = {1, 1, 1}}), "padding is [1, 1, 1]");
  EXPECT_ERROR(conv2d(x, weight, {}, {.padding = {INT64_MAX}}), "must be from 0");
  EXPECT_ERROR(conv2d(x, weight, {}, {.dilation = {3}}), "spans 7 of an input [2, 4, 6, 6]");
  EXPECT_ERROR(conv2d(x, weight, {}, {.groups = 4}), "groups is 4");
  EXPECT_ERROR(conv2d(x, weight, {}, {.groups = 2}), "takes 8 channels");
  EXPECT_ERROR(conv2d(x, weight, {}, {.stride = {2}, .same_padding = true}), "stride of 1");
  EXPECT_ERROR(conv1d(x, weight), "conv1d: expected an input of 2 or 3");
  EXPECT_ERROR(conv2d(x, weight, empty({4})), "a bias [6], got [4]");
  EXPECT_ERROR(conv2d(x.to(DType::F16), weight), "the weight is f32");
  EXPECT_ERROR(conv_transpose2d(x, weight.transpose(0, 1), {}, {.output_padding = {1}}),
               "output_padding is 1");
}

}  // namespace
}  // namespace rondo
