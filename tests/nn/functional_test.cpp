// The C++ spellings, and the work done on the host. tests/oracles/operations compares the values with
// PyTorch.
#include <cmath>

#include "rondo/autograd.h"
#include "rondo/functional_extras.h"
#include "tensor/on_cpu.h"

namespace rondo {
namespace {

using Functional = OnCpu;

TEST_F(Functional, AClassifiersStagesHandTheirGradientsOn) {
  const Tensor images = tensor<float>({1, 0, 0, 1, 0, 0, 1, 1}, {1, 2, 2, 2}).requires_grad_();
  const Tensor logits = max_pool2d(images, {.kernel_size = {2}}).flatten(1);
  const Tensor loss = cross_entropy(logits, tensor<int64_t>({1}, {1}), {.reduction = LossReduction::Sum});
  loss.backward();
  EXPECT_FLOAT_EQ(loss.item(), std::log(2.0F));
  EXPECT_THAT(images.grad().to_vector(),
              testing::Pointwise(testing::FloatEq(), Floats{0.5, 0, 0, 0, 0, 0, -0.5, 0}));
}

TEST_F(Functional, EachWeightFormatHoldsItsCodesExactly) {
  struct Layout {
    int levels;
    double zero_point;
    DType format;
  };
  for (const Layout& layout :
       {Layout{16, 8, DType::Q4_0}, Layout{16, 2.5, DType::Q4_1}, Layout{32, 16, DType::Q5_0},
        Layout{256, 128, DType::Q8_0}, Layout{256, 0, DType::U8}}) {
    const Tensor codes = (arange(384) * 7 % layout.levels).reshape({3, 128}).to(DType::U8);
    const Tensor scales = counting({3, 2}) / 4;
    const QuantizedMatrix matrix(codes, scales, full({}, layout.zero_point));
    EXPECT_EQ(matrix.format(), layout.format);
    EXPECT_EQ(matrix.dequantize().to_vector(),
              ((codes.reshape({3, 2, 64}) - layout.zero_point) * scales.unsqueeze(2)).to_vector());
  }
}

TEST_F(Functional, RopesAnglesKeepTheirDigitsAtTheLastPosition) {
  const RopeTables tables = rope_tables(tensor<int32_t>({INT32_MAX}, {}), 4);
  EXPECT_NEAR(tables.sin.to_vector()[0], std::sin(double{INT32_MAX}), 2e-6);
  EXPECT_NEAR(tables.cos.to_vector()[1], std::cos(INT32_MAX * 0.01), 2e-6);
}

}  // namespace
}  // namespace rondo
