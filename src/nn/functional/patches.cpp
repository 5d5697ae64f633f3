// im2col, col2im and padding.
#include <algorithm>

#include "nn/functional/common.h"
#include "nn/functional/windows.h"

namespace rondo {
namespace {

using namespace functional;

WindowGrid patch_grid(std::string_view op, const Shape& images, const PatchOptions& options) {
  return WindowGrid::sliding(op, images, 2, options.kernel_size, options.stride, options.padding,
                             options.dilation, false);
}

// The table from columns [taps * windows] to the pixels that they copy.
Tensor pixels_of_columns(const WindowGrid& grid, const Device& device) {
  return grid.positions(device).flatten().unsqueeze(0);
}

// Its transpose.
Tensor columns_of_pixels(const WindowGrid& grid, const Device& device) {
  const auto taps = [&](const Windows& windows) {
    const Tensor offset =
        count_up(windows.size, device) + windows.padding - windows.readers(device) * windows.stride;
    return floor_divide(offset, windows.dilation);
  };
  const Tensor window = grid.readers(device);
  const Tensor tap = outer_table(taps(grid.down), taps(grid.across), grid.across.taps);
  return where(window >= 0, tap * (grid.down.count * grid.across.count) + window, -1);
}

// Where each element of an axis comes from, once it is padded.
Tensor padding_sources(int64_t size, int64_t before, int64_t after, PadMode mode, const Device& device) {
  const Tensor index = count_up(before + size + after, device) - before;
  if (mode == PadMode::Replicate) return clamp(index, 0, size - 1);
  if (mode == PadMode::Circular) return index % size;
  return (size - 1) - abs((size - 1) - abs(index));
}

Tensor pad_axis(const Tensor& x, int axis, int64_t before, int64_t after, PadMode mode, double value) {
  const int64_t size = x.size(axis);
  const auto refuse = [&](std::string_view reason) {
    fail("pad: cannot add {} and {} to axis {} of {}: {}", before, after, axis, to_string(x.shape()), reason);
  };
  if (std::max(before, after) > INT32_MAX) refuse("that is too many");
  if (std::min(before, after) < -size || std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) < -size)
    refuse("that crops more than there is");
  if (mode == PadMode::Reflect || mode == PadMode::Replicate) {
    if (size == 0) refuse("it is empty");
    if (mode == PadMode::Reflect && std::max(before, after) >= size) refuse("a reflection must be shorter");
    return index_select(x, axis, padding_sources(size, before, after, mode, x.device()));
  }

  const Tensor kept = x.slice(axis, -std::min<int64_t>(before, 0), size + std::min<int64_t>(after, 0));
  const int64_t front = std::max<int64_t>(before, 0);
  const int64_t back = std::max<int64_t>(after, 0);
  if (mode == PadMode::Constant) return pad(kept, axis, front, back, value);
  if (std::max(front, back) > kept.size(axis)) refuse("that wraps around more than once");
  return index_select(kept, axis, padding_sources(kept.size(axis), front, back, mode, x.device()));
}

}  // namespace

Tensor unfold(const Tensor& x, const PatchOptions& options) {
  check_floats("unfold", {x});
  check_rank("unfold", x, 3, 4, "[batch, channels, height, width] or [channels, height, width]");
  const WindowGrid grid = patch_grid("unfold", x.shape(), options);
  return gather_sum(x.flatten(-2), pixels_of_columns(grid, x.device()), columns_of_pixels(grid, x.device()))
      .reshape(ending_in(x.shape(), 3, {x.size(-3) * grid.taps(), grid.down.count * grid.across.count}));
}

Tensor fold(const Tensor& columns, const Shape& output_size, const PatchOptions& options) {
  check_floats("fold", {columns});
  check_rank("fold", columns, 2, 3, "[batch, channels * taps, windows] or [channels * taps, windows]");
  const Shape image = per_axis("fold", "output_size", output_size, 2, 0);
  const WindowGrid grid = patch_grid("fold", image, options);
  const int64_t windows = grid.down.count * grid.across.count;
  if (columns.size(-2) % grid.taps() != 0 || columns.size(-1) != windows) {
    fail("fold: images {} need columns [..., channels * {}, {}], got {}", to_string(image), grid.taps(),
         windows, to_string(columns.shape()));
  }
  const int64_t channels = columns.size(-2) / grid.taps();
  const Tensor rows = columns.reshape(ending_in(columns.shape(), 2, {channels, grid.taps() * windows}));
  return gather_sum(rows, columns_of_pixels(grid, rows.device()), pixels_of_columns(grid, rows.device()))
      .reshape(ending_in(rows.shape(), 1, image));
}

Tensor pad(const Tensor& x, const std::vector<int64_t>& amounts, PadMode mode, double value) {
  if (amounts.size() % 2 != 0 || std::ssize(amounts) / 2 > x.dim())
    fail("pad: {} is not a pair of amounts for some axes of {}", to_string(amounts), to_string(x.shape()));
  if (mode != PadMode::Constant && value != 0) fail("pad: only constant padding has a value, got {}", value);
  Tensor y = x.clone();
  for (size_t i = 0; i < amounts.size(); i += 2) {
    if (amounts[i] != 0 || amounts[i + 1] != 0)
      y = pad_axis(y, x.dim() - 1 - static_cast<int>(i / 2), amounts[i], amounts[i + 1], mode, value);
  }
  return y;
}

}  // namespace rondo
