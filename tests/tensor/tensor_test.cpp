#include <cmath>
#include <numeric>

#include "base/formats.h"
#include "cpu/backend.h"
#include "tensor/on_cpu.h"

namespace rondo {
namespace {

using Tensors = OnCpu;

TEST_F(Tensors, ViewsPickTheRightElements) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(x.transpose(0, 1).to_vector(), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(x.transpose(0, 1).reshape({-1}).slice(0, 1, 100, 2).to_vector(), (Floats{3, 4, 5}));
  EXPECT_EQ(x.flip(-1).select(0, -1).to_vector(), (Floats{5, 4, 3}));
  EXPECT_EQ(x.slice(1, -1, 3).expand({-1, 2}).to_vector(), (Floats{2, 2, 5, 5}));
  EXPECT_EQ(x.slice(1, 2, 1).shape(), (Shape{2, 0}));
  EXPECT_EQ(x.unsqueeze(-1).permute({2, 0, 1}).flatten(1).shape(), (Shape{1, 6}));
}

TEST_F(Tensors, RearrangementsMatchNumpy) {
  const Tensor x = counting({2, 3});
  EXPECT_EQ(roll(x, -4, 1).to_vector(), (Floats{1, 2, 0, 4, 5, 3}));
  EXPECT_EQ(pad(x, 1, 1, 1, 9).to_vector(), (Floats{9, 0, 1, 2, 9, 9, 3, 4, 5, 9}));
  EXPECT_EQ(pad(x, 0, 0, 1).to_vector(), (Floats{0, 1, 2, 3, 4, 5, 0, 0, 0}));
  EXPECT_EQ(cat({x, x.slice(1, 0, 0), x.slice(1, 0, 1)}, 1).to_vector(), (Floats{0, 1, 2, 0, 3, 4, 5, 3}));
  EXPECT_EQ(stack({x.select(0, 0), x.select(0, 1)}, -1).to_vector(), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(index_select(x, 1, tensor<int64_t>({2, 7, -1}, {3})).to_vector(), (Floats{2, 0, 0, 5, 0, 0}));
  EXPECT_EQ(gather(x, 1, tensor<int32_t>({2, 1}, {2, 1})).to_vector(), (Floats{2, 4}));
}

TEST_F(Tensors, TypesPromoteAsInPyTorch) {
  const auto of = [](DType type) { return zeros({1}, type); };
  EXPECT_EQ((of(DType::F16) * 2.5).dtype(), DType::F16);
  EXPECT_EQ((of(DType::F16) + of(DType::BF16)).dtype(), DType::F32);
  EXPECT_EQ((of(DType::I64) + of(DType::F16)).dtype(), DType::F16);
  EXPECT_EQ((of(DType::U8) + 1).dtype(), DType::U8);
  EXPECT_EQ((of(DType::I32) * 0.5).dtype(), DType::F32);
  EXPECT_EQ((of(DType::I32) / of(DType::I32)).dtype(), DType::F32);
  EXPECT_EQ((of(DType::I32) + of(DType::I64)).dtype(), DType::I64);
  EXPECT_EQ((of(DType::Bool) + of(DType::Bool)).dtype(), DType::Bool);
  EXPECT_EQ(sum(of(DType::Bool)).dtype(), DType::I64);
  EXPECT_EQ((full({1}, 200, DType::U8) + 100).item<int32_t>(), 44);
  EXPECT_EQ((full({1}, 0.1, DType::F16) == 0.1).item<int32_t>(), 1);
  EXPECT_EQ(floor_divide(tensor<int32_t>({-7, 7}, {2}), 2).to_vector<int32_t>(), (std::vector{-4, 3}));
}

TEST_F(Tensors, ReductionsHandleTiesNanAndNothing) {
  const Tensor x = tensor<float>({1, 5, 5, 2, NAN, 9}, {2, 3});
  EXPECT_EQ(argmax(x, 1).to_vector<int64_t>(), (std::vector<int64_t>{1, 1}));
  EXPECT_TRUE(std::isnan(amax(x).item()));
  EXPECT_EQ(sum(x.slice(1, 0, 0), 1).to_vector(), (Floats{0, 0}));
  EXPECT_EQ(mean(counting({2, 3}), 0, true).to_vector(), (Floats{1.5, 2.5, 3.5}));
  EXPECT_EQ(sum(arange(100'003) % 7).item<int64_t>(), 300'006);
}

TEST_F(Tensors, MutationReachesEveryViewButNoEarlierResult) {
  const Tensor x = counting({2, 3});
  const Tensor column = x.select(1, 1);
  const Tensor before = column * 10;
  x.transpose(0, 1).slice(0, 1, 3).add_(100);
  EXPECT_EQ(column.to_vector(), (Floats{101, 104}));
  EXPECT_EQ(before.to_vector(), (Floats{10, 40}));

  const Tensor copy = x.clone();
  x.write(Floats(6, 7));
  EXPECT_EQ(copy.to_vector(), (Floats{0, 101, 102, 3, 104, 105}));
  column.write<float>({1, 2});
  x.scatter_(1, tensor<int32_t>({2, 3}, {2, 1}), -1);
  EXPECT_EQ(x.to_vector(), (Floats{7, 1, -1, 7, 2, 7}));
}

TEST_F(Tensors, ACopyMayOverlapItsSource) {
  const Tensor x = counting({5});
  x.slice(0, 1, 5).copy_(x.slice(0, 0, 4));
  EXPECT_EQ(x.to_vector(), (Floats{0, 0, 1, 2, 3}));
  x.copy_(x.flip(0));
  EXPECT_EQ(x.to_vector(), (Floats{3, 2, 1, 0, 0}));
}

TEST_F(Tensors, ALongChainRunsInPieces) {
  const Tensor state = zeros({3}, DType::I32);
  Tensor total = state.clone();
  for (int i = 0; i < 3000; ++i) total = total + state.add_(1);
  EXPECT_EQ(total.to_vector<int32_t>(), std::vector<int32_t>(3, 3000 * 3001 / 2));
}

TEST_F(Tensors, HostDataSurvivesTheRoundTrip) {
  const std::vector<int64_t> wide = {INT32_MIN, -1, INT32_MAX};
  EXPECT_EQ(tensor(wide, {3}).to_vector<int64_t>(), wide);
  const std::vector<uint8_t> flags = {0, 1, 200};
  EXPECT_EQ(Tensor::from_bytes(DType::Bool, {3}, std::as_bytes(std::span(flags))).to_vector(),
            (Floats{0, 1, 1}));
  const Device other(cpu::make_backend());
  EXPECT_EQ(counting({2, 2}).transpose(0, 1).to(other).to_vector(), (Floats{0, 2, 1, 3}));
  EXPECT_ERROR(counting({2}) + counting({2}).to(other), "add: the tensors are on different devices");
}

TEST_F(Tensors, MatmulBroadcastsItsBatches) {
  const Tensor product = matmul(counting({2, 1, 1, 2}), counting({3, 2, 1}));
  EXPECT_EQ(product.shape(), (Shape{2, 3, 1, 1}));
  EXPECT_EQ(product.to_vector(), (Floats{1, 3, 5, 3, 13, 23}));
  EXPECT_EQ(matmul(counting({3}), counting({3})).item(), 5);
  EXPECT_EQ(matmul(counting({2}), counting({2, 2, 2})).to_vector(), (Floats{2, 3, 6, 7}));
}

TEST_F(Tensors, WeightFormatsConvertAndSliceByRows) {
  Floats values(3 * 32);
  std::iota(values.begin(), values.end(), 0.0F);
  std::vector<std::byte> blocks(byte_size(DType::Q8_0, 96));
  quantize(DType::Q8_0, values, blocks);
  dequantize(DType::Q8_0, blocks, values);
  const Tensor w = Tensor::from_weights(DType::Q8_0, {3, 32}, blocks);
  EXPECT_EQ(w.to(DType::F32).to_vector(), values);
  EXPECT_EQ(w.slice(0, 1, 3).to_vector(), Floats(values.begin() + 32, values.end()));
  const Tensor x = counting({1, 32});
  EXPECT_EQ(matmul(x, w.slice(0, 2, 3).transpose(0, 1)).item(), linear(x, w).to_vector()[2]);
  EXPECT_ERROR(w * 2, "mul: q8_0 weights of shape [3, 32] are read-only");
  EXPECT_ERROR(linear(x.slice(1, 0, 16), w.slice(1, 0, 16)), "only whole rows");
}

TEST_F(Tensors, RandomNumbersFollowTheSeed) {
  manual_seed(7);
  const Floats first = rand({100}).to_vector();
  EXPECT_NE(rand({100}).to_vector(), first);
  manual_seed(7);
  EXPECT_EQ(rand({100}).to_vector(), first);

  // Four standard errors of 40,000 draws.
  const Tensor flat = rand({40'000});
  const Tensor normal = randn({40'000});
  EXPECT_NEAR(mean(flat).item(), 0.5, 0.006);
  EXPECT_GE(amin(flat).item(), 0);
  EXPECT_LT(amax(flat).item(), 1);
  EXPECT_NEAR(mean(normal).item(), 0, 0.02);
  EXPECT_NEAR(mean(normal * normal).item(), 1, 0.03);
}

TEST_F(Tensors, KeyedNumbersAreThreefry) {
  // Random123's first known answer for a zero key and counter is 0x6b200159.
  const Tensor zero = zeros({1}, DType::U32);
  EXPECT_EQ(uniform(zero, zero).item(), 0x6b2001 * 0x1p-24F);
}

TEST_F(Tensors, ErrorsNameTheOperationAndTheShapes) {
  const Tensor x = zeros({4, 8});
  EXPECT_ERROR(matmul(x, zeros({7, 2})), "matmul: inner sizes differ: [4, 8] by [7, 2]");
  EXPECT_ERROR(x + zeros({3}), "add: shapes [4, 8] and [3] do not broadcast");
  EXPECT_ERROR(x.reshape({5, -1}), "reshape: cannot make [5, -1] from [4, 8]");
  EXPECT_ERROR(sum(x, 2), "sum: there is no axis 2 in shape [4, 8]");
  EXPECT_ERROR(x.permute({0, 0}), "permute: [0, 0] does not name each axis");
  EXPECT_ERROR(cat({x, zeros({4, 7})}), "cat: shapes [4, 8] and [4, 7] differ");
  EXPECT_ERROR(index_select(x, 0, x), "index_select: expected integers, got f32");
  EXPECT_ERROR(x & x, "and: expected integers or bool, got f32");
  EXPECT_ERROR(zeros({1}).expand({4}).add_(1), "add_: elements of the expanded tensor");
  EXPECT_ERROR(zeros({1}, DType::I32).mul_(0.5), "mul_: the result is f32");
  EXPECT_ERROR(amax(x.slice(0, 0, 0), 0), "amax: axis 0 of [0, 8] is empty");
  EXPECT_ERROR(x.item(), "item: expected one element");
  EXPECT_ERROR(x.write<int32_t>({1}), "write: the values are i32");
  EXPECT_ERROR(tensor<float>({1, 2}, {3}), "takes 12 bytes, but 8 were given");
  EXPECT_ERROR(tensor<int64_t>({int64_t{1} << 31}, {1}), "2147483648 does not fit");
  EXPECT_ERROR(full({1}, 256, DType::U8), "full: 256 is outside the range");
  EXPECT_ERROR(zeros({-1}), "negative size");
  EXPECT_ERROR(exp(Tensor()), "undefined");
}

}  // namespace
}  // namespace rondo
