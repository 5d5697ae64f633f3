#pragma once

#include <cstdint>
#include <vector>

#include "rondo/tensor.h"

// Convolutions as PyTorch defines them: the filter is not flipped, and channels come before pixels. The batch
// axis may be left out. The input and the weight have one float type, which is the result's; sums are in f32.
namespace rondo {

// Each list has one value for every spatial axis, or a single one for all.
struct ConvOptions {
  std::vector<int64_t> stride = {1};
  std::vector<int64_t> padding = {0};  // Zeros, on both sides.
  std::vector<int64_t> dilation = {1};
  int64_t groups = 1;
  // Pads so that the result has the input's size, with the odd zero at the end. The stride must be 1.
  bool same_padding = false;
};

// x [batch, in, width] by weight [out, in / groups, taps], plus bias [out].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
// x [batch, in, height, width] by weight [out, in / groups, taps down, taps across], plus bias [out].
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

struct ConvTransposeOptions {
  std::vector<int64_t> stride = {1};
  std::vector<int64_t> padding = {0};         // Cut from both sides of the result.
  std::vector<int64_t> output_padding = {0};  // Added at its end. Below the stride or the dilation.
  std::vector<int64_t> dilation = {1};
  int64_t groups = 1;
};

// The gradient of a convolution with respect to its input. The weight is [in, out / groups, taps...].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

}  // namespace rondo
