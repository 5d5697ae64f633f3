#include "nn/functional/windows.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "nn/functional/common.h"

namespace rondo::functional {
namespace {

Tensor adaptive_table(const Windows& windows, const Device& device) {
  const int64_t common = std::gcd(windows.size, windows.count);
  const int64_t size = windows.size / common;
  const int64_t count = windows.count / common;
  const Tensor window = count_up(windows.count, device);
  const Tensor position = floor_divide(window * size, count) + count_up(windows.taps, device).unsqueeze(1);
  return where(position * count < (window + 1) * size, position, -1);
}

}  // namespace

Windows Windows::adaptive(int64_t size, int64_t count) {
  if (count == 0) return {.size = size, .count = 0};
  if (size % count == 0) return {.size = size, .count = count, .taps = size / count, .stride = size / count};
  // A window starts at most count - gcd parts in `count` past a whole position.
  const int64_t taps = ceil_div(size + count - std::gcd(size, count), count);
  return {.size = size, .count = count, .taps = taps, .is_adaptive = true};
}

bool Windows::tiles() const {
  return !is_adaptive && padding == 0 && dilation == 1 && stride == taps && count * taps <= size;
}

Tensor Windows::positions(const Device& device) const {
  if (is_adaptive) return adaptive_table(*this, device);
  const Tensor position =
      count_up(count, device) * stride - padding + count_up(taps, device).unsqueeze(1) * dilation;
  return where(is_below(position, size), position, -1);
}

Tensor Windows::readers(const Device& device) const {
  // Adaptive windows pair the intervals that overlap, which is the same relation from either side.
  if (is_adaptive) return adaptive_table(adaptive(count, size), device);
  const Tensor padded = count_up(size, device) + padding;
  if (dilation > 1) {
    const Tensor start = padded - count_up(taps, device).unsqueeze(1) * dilation;
    const Tensor window = floor_divide(start, stride);
    return where((window * stride == start) & is_below(window, count), window, -1);
  }
  const int64_t most = std::clamp<int64_t>(count, 1, ceil_div(taps, stride));
  const Tensor window =
      minimum(floor_divide(padded, stride), count - 1) - count_up(most, device).unsqueeze(1);
  return where((window >= 0) & (padded - window * stride < taps), window, -1);
}

Shape per_axis(std::string_view op, std::string_view what, const Shape& sizes, int axes, int64_t least) {
  if (sizes.size() != 1 && std::ssize(sizes) != axes)
    fail("{}: {} is {}, but there are {} spatial axes", op, what, to_string(sizes), axes);
  if (std::ranges::min(sizes) < least || std::ranges::max(sizes) > INT32_MAX)
    fail("{}: {} is {}, but must be from {} to {}", op, what, to_string(sizes), least, INT32_MAX);
  return sizes.size() == 1 ? Shape(axes, sizes[0]) : sizes;
}

WindowGrid WindowGrid::sliding(std::string_view op, const Shape& shape, int axes, const Shape& kernel_size,
                               const Shape& stride, const Shape& padding, const Shape& dilation,
                               bool ceil_mode) {
  const Shape taps = per_axis(op, "kernel_size", kernel_size, axes, 1);
  const Shape strides = per_axis(op, "stride", stride, axes, 1);
  const Shape paddings = per_axis(op, "padding", padding, axes, 0);
  const Shape dilations = per_axis(op, "dilation", dilation, axes, 1);
  const auto along = [&](int axis) {
    Windows windows{.size = shape.end()[axis - axes],
                    .taps = taps[axis],
                    .stride = strides[axis],
                    .padding = paddings[axis],
                    .dilation = dilations[axis]};
    const int64_t span = (windows.taps - 1) * windows.dilation + 1;
    const int64_t room = windows.size + 2 * windows.padding - span + (ceil_mode ? windows.stride - 1 : 0);
    if (room < 0) {
      fail("{}: a kernel {} with dilation {} does not fit shape {} with padding {}", op, to_string(taps),
           to_string(dilations), to_string(shape), to_string(paddings));
    }
    windows.count = room / windows.stride + 1;
    // Rounding up adds no window that would start past the input.
    if (ceil_mode && (windows.count - 1) * windows.stride >= windows.size + windows.padding) --windows.count;
    return windows;
  };
  return {axes == 2 ? along(0) : Windows(), along(axes - 1)};
}

WindowGrid WindowGrid::adaptive(std::string_view op, const Shape& shape, int axes, const Shape& output_size) {
  const Shape counts = per_axis(op, "output_size", output_size, axes, 0);
  const auto along = [&](int axis) {
    const int64_t size = shape.end()[axis - axes];
    if (std::lcm(size, counts[axis]) > INT32_MAX / 4)
      fail("{}: the ratio of shape {} to {} is too fine for 32 bits", op, to_string(shape),
           to_string(counts));
    return Windows::adaptive(size, counts[axis]);
  };
  return {axes == 2 ? along(0) : Windows(), along(axes - 1)};
}

Tensor WindowGrid::positions(const Device& device) const {
  return outer_table(down.positions(device), across.positions(device), across.size);
}

Tensor WindowGrid::readers(const Device& device) const {
  return outer_table(down.readers(device), across.readers(device), across.count);
}

Tensor outer_table(const Tensor& down, const Tensor& across, int64_t width) {
  const Tensor row = down.unsqueeze(1).unsqueeze(3);
  const Tensor column = across.unsqueeze(1);
  return where((row >= 0) & (column >= 0), row * width + column, -1).flatten(2).flatten(0, 1);
}

Tensor gather_sum(const Tensor& x, const Tensor& table, const Tensor& transposed) {
  const auto forward = [&] {
    if (table.size(0) > kMostUnrolledTaps)
      return std::vector{sum(index_select(x, -1, table.transpose(0, 1)), -1)};
    Tensor total = index_select(x, -1, table.select(0, 0));
    for (int64_t row = 1; row < table.size(0); ++row)
      total = widen(total) + index_select(x, -1, table.select(0, row));
    return std::vector{total.to(x.dtype())};
  };
  const auto rule = [back = transposed, forth = table](const Backward& pass) {
    return std::vector{gather_sum(pass.gradients[0], back, forth)};
  };
  return custom_gradient("gather_sum", {x}, Saves::Nothing, forward, rule)[0];
}

}  // namespace rondo::functional
