#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "rondo/tensor.h"

// Discrete Fourier transforms of any length, in f32: X[k] = sum over j of x[j] * exp(-2 pi i j k / n).
//
// A complex tensor has a last axis of 2: the real and the imaginary part. `axis` never counts that one, so -1
// is the axis before it. Given a length `n`, the input is first cut or padded with zeros.
namespace rondo {

// Which transform is divided by n. Ortho divides both by its square root.
enum class FftNorm : uint8_t { Backward, Forward, Ortho };

// Complex to complex.
Tensor fft(const Tensor& x, std::optional<int64_t> n = {}, int axis = -1, FftNorm norm = FftNorm::Backward);
Tensor ifft(const Tensor& x, std::optional<int64_t> n = {}, int axis = -1, FftNorm norm = FftNorm::Backward);
// Real to complex: the first n / 2 + 1 terms. The others are their conjugates.
Tensor rfft(const Tensor& x, std::optional<int64_t> n = {}, int axis = -1, FftNorm norm = FftNorm::Backward);
// Complex to real: n values, by default 2 * (terms - 1). The imaginary parts of term 0, and of term n / 2 for
// an even n, are ignored.
Tensor irfft(const Tensor& x, std::optional<int64_t> n = {}, int axis = -1, FftNorm norm = FftNorm::Backward);

// Over several axes. `sizes` is empty or has a length for each, where -1 takes the default. Without `axes`,
// they are the last sizes.size() ones, or else all. The last of them is the one that a real transform halves.
Tensor fftn(const Tensor& x, const Shape& sizes = {}, const std::vector<int>& axes = {},
            FftNorm norm = FftNorm::Backward);
Tensor ifftn(const Tensor& x, const Shape& sizes = {}, const std::vector<int>& axes = {},
             FftNorm norm = FftNorm::Backward);
Tensor rfftn(const Tensor& x, const Shape& sizes = {}, const std::vector<int>& axes = {},
             FftNorm norm = FftNorm::Backward);
Tensor irfftn(const Tensor& x, const Shape& sizes = {}, const std::vector<int>& axes = {},
              FftNorm norm = FftNorm::Backward);

// Over the last two axes.
inline Tensor fft2(const Tensor& x, const Shape& sizes = {}, FftNorm norm = FftNorm::Backward) {
  return fftn(x, sizes, {-2, -1}, norm);
}
inline Tensor ifft2(const Tensor& x, const Shape& sizes = {}, FftNorm norm = FftNorm::Backward) {
  return ifftn(x, sizes, {-2, -1}, norm);
}
inline Tensor rfft2(const Tensor& x, const Shape& sizes = {}, FftNorm norm = FftNorm::Backward) {
  return rfftn(x, sizes, {-2, -1}, norm);
}
inline Tensor irfft2(const Tensor& x, const Shape& sizes = {}, FftNorm norm = FftNorm::Backward) {
  return irfftn(x, sizes, {-2, -1}, norm);
}

}  // namespace rondo
