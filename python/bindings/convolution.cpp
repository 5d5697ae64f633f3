#include "rondo/convolution.h"

#include "bindings/binding.h"

namespace rondo::python {

RONDO_BINDINGS(convolution, m) {
  m.def(
      "convolve",
      [](int axes, const Tensor& x, const Tensor& weight, const Tensor& bias, const Shape& stride,
         const Shape& padding, const Shape& dilation, int64_t groups, bool same_padding) {
        return (axes == 1 ? conv1d : conv2d)(x, weight, bias,
                                             {stride, padding, dilation, groups, same_padding});
      },
      "axes"_a, "x"_a, "weight"_a, "bias"_a.none(), "stride"_a, "padding"_a, "dilation"_a, "groups"_a,
      "same_padding"_a);
  m.def(
      "convolve_transposed",
      [](int axes, const Tensor& x, const Tensor& weight, const Tensor& bias, const Shape& stride,
         const Shape& padding, const Shape& output_padding, const Shape& dilation, int64_t groups) {
        return (axes == 1 ? conv_transpose1d : conv_transpose2d)(
            x, weight, bias, {stride, padding, output_padding, dilation, groups});
      },
      "axes"_a, "x"_a, "weight"_a, "bias"_a.none(), "stride"_a, "padding"_a, "output_padding"_a, "dilation"_a,
      "groups"_a);
}

}  // namespace rondo::python
