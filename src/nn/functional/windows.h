#pragma once

#include <cstdint>
#include <string_view>

#include "rondo/tensor.h"

// Sliding windows as tables of indices, which -1 pads. Each table has a transpose, so that going back from
// the windows to the pixels is a gather too, and needs no scatter.
namespace rondo::functional {

// The windows along one axis.
struct Windows {
  static Windows adaptive(int64_t size, int64_t count);

  // They lie side by side from the start. A remainder may follow them.
  bool tiles() const;
  // i32 [taps, count]: the position that each window reads.
  Tensor positions(const Device& device) const;
  // i32 [any, size]: the windows that read each position.
  Tensor readers(const Device& device) const;

  int64_t size = 1;  // Of the axis.
  int64_t count = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  bool is_adaptive = false;  // If so, `taps` is the most that one has, and the three above do not apply.
};

// Windows over images. A signal is an image of one row.
struct WindowGrid {
  // Checks the lists of sizes against the last `axes` axes of `shape`.
  static WindowGrid sliding(std::string_view op, const Shape& shape, int axes, const Shape& kernel_size,
                            const Shape& stride, const Shape& padding, const Shape& dilation, bool ceil_mode);
  static WindowGrid adaptive(std::string_view op, const Shape& shape, int axes, const Shape& output_size);

  bool tiles() const { return down.tiles() && across.tiles(); }
  int64_t taps() const { return down.taps * across.taps; }
  // As those of Windows, over flattened pixels and windows.
  Tensor positions(const Device& device) const;
  Tensor readers(const Device& device) const;

  Windows down, across;
};

// Up to this many rows of a table are unrolled into one map. More become an axis, which is reduced.
constexpr int64_t kMostUnrolledTaps = 9;

// From tables [a, m] and [b, n], the table [a * b, m * n] of down * width + across.
Tensor outer_table(const Tensor& down, const Tensor& across, int64_t width);

// y[..., j] = the sum over i of x[..., table[i, j]]. `transposed` gives the gradient in the same way.
Tensor gather_sum(const Tensor& x, const Tensor& table, const Tensor& transposed);

// One size for each of `axes` axes, none of them below `least`.
Shape per_axis(std::string_view op, std::string_view what, const Shape& sizes, int axes, int64_t least);

}  // namespace rondo::functional
