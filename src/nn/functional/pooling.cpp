#include "nn/functional/common.h"
#include "nn/functional/windows.h"

namespace rondo {
namespace {

using namespace functional;

void check_pooled(std::string_view op, const Tensor& x, int axes) {
  check_floats(op, {x});
  check_rank(op, x, axes + 1, axes + 2,
             axes == 1 ? "[batch, channels, length] or [channels, length]"
                       : "[batch, channels, height, width] or [channels, height, width]");
  if (x.size(-1) == 0 || x.size(-axes) == 0)
    fail("{}: a spatial axis of {} is empty", op, to_string(x.shape()));
}

WindowGrid pooling_grid(std::string_view op, const Tensor& x, int axes, const MaxPoolOptions& options) {
  check_pooled(op, x, axes);
  const WindowGrid grid = WindowGrid::sliding(op, x.shape(), axes, options.kernel_size,
                                              options.stride.empty() ? options.kernel_size : options.stride,
                                              options.padding, options.dilation, options.ceil_mode);
  if (2 * grid.down.padding > grid.down.taps || 2 * grid.across.padding > grid.across.taps) {
    fail("{}: the padding {} is more than half of the kernel {}", op, to_string(options.padding),
         to_string(options.kernel_size));
  }
  return grid;
}

WindowGrid adaptive_grid(std::string_view op, const Tensor& x, int axes, const Shape& output_size) {
  check_pooled(op, x, axes);
  return WindowGrid::adaptive(op, x.shape(), axes, output_size);
}

Shape pooled_shape(const Tensor& x, int axes, const WindowGrid& grid) {
  return ending_in(x.shape(), axes,
                   axes == 2 ? Shape{grid.down.count, grid.across.count} : Shape{grid.across.count});
}

// A view [..., windows down, taps down, windows across, taps across] of windows that tile x.
Tensor tiles_of(const Tensor& x, int axes, const WindowGrid& grid) {
  Tensor images = axes == 2 ? x : x.unsqueeze(-2);
  const int64_t height = grid.down.count * grid.down.taps;
  const int64_t width = grid.across.count * grid.across.taps;
  if (height != grid.down.size) images = images.slice(-2, 0, height);
  if (width != grid.across.size) images = images.slice(-1, 0, width);
  return images.reshape(
      ending_in(x.shape(), axes, {grid.down.count, grid.down.taps, grid.across.count, grid.across.taps}));
}

// Of several NaNs the last wins, as in PyTorch.
Tensor overtakes(const Tensor& value, const Tensor& best) { return (value > best) | is_not_a_number(value); }

// For small windows that tile x. Both passes are maps over views, with a byte for each window between them.
Tensor max_pool_tiles(const Tensor& x, int axes, const WindowGrid& grid) {
  const auto forward = [&] {
    const Tensor tiles = tiles_of(x, axes, grid);
    Tensor best = tiles.select(-3, 0).select(-1, 0);
    Tensor winner = zeros(best.shape(), DType::I32, x.device());
    for (int64_t tap = 1; tap < grid.taps(); ++tap) {
      const Tensor value = tiles.select(-3, tap / grid.across.taps).select(-1, tap % grid.across.taps);
      const Tensor wins = overtakes(value, best);
      winner = where(wins, tap, winner);
      best = where(wins, value, best);
    }
    return std::vector{best.clone().reshape(pooled_shape(x, axes, grid)), winner.to(DType::U8)};
  };
  const auto rule = [grid, shape = x.shape()](const Backward& pass) {
    const Tensor winner = pass.outputs[1].unsqueeze(-2).unsqueeze(-1);
    const Tensor tap = count_up(grid.taps(), winner.device()).reshape({grid.down.taps, 1, grid.across.taps});
    Tensor images =
        where(winner == tap, pass.gradients[0].reshape(winner.shape()), 0).flatten(-2).flatten(-3, -2);
    if (images.size(-2) != grid.down.size) images = pad(images, -2, 0, grid.down.size - images.size(-2));
    if (images.size(-1) != grid.across.size) images = pad(images, -1, 0, grid.across.size - images.size(-1));
    return std::vector{images.reshape(shape)};
  };
  return custom_gradient("max_pool", {x}, Saves::Outputs, forward, rule)[0];
}

// The largest of each window of pixels [..., count], and its position.
std::vector<Tensor> largest_of_windows(const Tensor& pixels, const Tensor& table) {
  const auto read = [&](const Tensor& position) {
    return where(position >= 0, index_select(pixels, -1, position), -kInfinite);
  };
  if (table.size(0) > kMostUnrolledTaps) {
    const Tensor position = table.transpose(0, 1);
    const Tensor values = read(position);
    const Tensor best = amax(values, -1, true);
    const Tensor first = amin(where((values == best) & (position >= 0), position, INT32_MAX), -1);
    const Tensor last_nan = amax(where(is_not_a_number(values), position, -1), -1);
    return {best.squeeze(-1), where(last_nan >= 0, last_nan, first)};
  }
  Tensor best = read(table.select(0, 0));
  Tensor winner = table.select(0, 0).expand(best.shape());
  for (int64_t tap = 1; tap < table.size(0); ++tap) {
    const Tensor value = read(table.select(0, tap));
    const Tensor wins = overtakes(value, best) | (winner < 0);
    winner = where(wins, table.select(0, tap), winner);
    best = where(wins, value, best);
  }
  // Were `best` a result too, every tap would be stored for the two to share.
  return {where(winner >= 0, gather(pixels, -1, winner), -kInfinite), winner};
}

// For any windows. In the backward pass, each pixel asks the windows that read it whether it won.
MaxPooled max_pool_windows(const Tensor& x, int axes, const WindowGrid& grid) {
  const Tensor pixels = x.flatten(-axes);
  const auto forward = [&] { return largest_of_windows(pixels, grid.positions(x.device())); };
  const auto rule = [grid](const Backward& pass) {
    const Tensor& winner = pass.outputs[1];
    const Tensor readers = grid.readers(winner.device());
    const Tensor pixel = count_up(readers.size(1), winner.device());
    const auto won = [&](const Tensor& window, const Tensor& position) {
      return where(index_select(winner, -1, window) == position,
                   widen(index_select(pass.gradients[0], -1, window)), 0);
    };
    if (readers.size(0) > kMostUnrolledTaps)
      return std::vector{sum(won(readers.transpose(0, 1), pixel.unsqueeze(1)), -1)};
    Tensor total = won(readers.select(0, 0), pixel);
    for (int64_t row = 1; row < readers.size(0); ++row) total = total + won(readers.select(0, row), pixel);
    return std::vector{total};
  };
  const std::vector<Tensor> results = custom_gradient("max_pool", {pixels}, Saves::Outputs, forward, rule);
  const Shape shape = pooled_shape(x, axes, grid);
  return {results[0].reshape(shape), results[1].to(DType::I64).reshape(shape)};
}

Tensor max_pool(const Tensor& x, int axes, const WindowGrid& grid) {
  if (grid.tiles() && grid.taps() <= kMostUnrolledTaps) return max_pool_tiles(x, axes, grid);
  return max_pool_windows(x, axes, grid).values;
}

// f32 [windows]: how many positions each has, within the input or within the input and its padding.
Tensor window_sizes(const Windows& windows, bool with_padding, const Device& device) {
  if (windows.is_adaptive) return widen(sum(windows.positions(device) >= 0, 0));
  const int64_t margin = with_padding ? windows.padding : 0;
  const Tensor start = count_up(windows.count, device) * windows.stride - windows.padding;
  return widen(minimum(start + windows.taps, windows.size + margin) - maximum(start, -margin));
}

Tensor average_pool(const Tensor& x, int axes, const WindowGrid& grid, bool with_padding = true,
                    std::optional<int64_t> divisor = {}) {
  const Device& device = x.device();
  const Shape shape = pooled_shape(x, axes, grid);
  if (grid.tiles()) {
    const Tensor totals = sum(tiles_of(widen(x), axes, grid).transpose(-3, -2).flatten(-2), -1);
    return (totals / divisor.value_or(grid.taps())).to(x.dtype()).reshape(shape);
  }
  const Tensor totals = gather_sum(widen(x).flatten(-axes), grid.positions(device), grid.readers(device));
  if (divisor) return (totals / *divisor).to(x.dtype()).reshape(shape);
  const Tensor sizes = window_sizes(grid.down, with_padding, device).unsqueeze(1) *
                       window_sizes(grid.across, with_padding, device);
  return (totals / sizes.flatten()).to(x.dtype()).reshape(shape);
}

Tensor sliding_average(std::string_view op, const Tensor& x, int axes, const AvgPoolOptions& options) {
  if (options.divisor_override == 0) fail("{}: divisor_override is zero", op);
  const WindowGrid grid = pooling_grid(
      op, x, axes, {options.kernel_size, options.stride, options.padding, {1}, options.ceil_mode});
  return average_pool(x, axes, grid, options.count_include_pad, options.divisor_override);
}

}  // namespace

Tensor max_pool1d(const Tensor& x, const MaxPoolOptions& options) {
  return max_pool(x, 1, pooling_grid("max_pool1d", x, 1, options));
}
Tensor max_pool2d(const Tensor& x, const MaxPoolOptions& options) {
  return max_pool(x, 2, pooling_grid("max_pool2d", x, 2, options));
}
MaxPooled max_pool1d_with_indices(const Tensor& x, const MaxPoolOptions& options) {
  return max_pool_windows(x, 1, pooling_grid("max_pool1d", x, 1, options));
}
MaxPooled max_pool2d_with_indices(const Tensor& x, const MaxPoolOptions& options) {
  return max_pool_windows(x, 2, pooling_grid("max_pool2d", x, 2, options));
}
Tensor avg_pool1d(const Tensor& x, const AvgPoolOptions& options) {
  return sliding_average("avg_pool1d", x, 1, options);
}
Tensor avg_pool2d(const Tensor& x, const AvgPoolOptions& options) {
  return sliding_average("avg_pool2d", x, 2, options);
}

Tensor adaptive_max_pool1d(const Tensor& x, const Shape& output_size) {
  return max_pool(x, 1, adaptive_grid("adaptive_max_pool1d", x, 1, output_size));
}
Tensor adaptive_max_pool2d(const Tensor& x, const Shape& output_size) {
  return max_pool(x, 2, adaptive_grid("adaptive_max_pool2d", x, 2, output_size));
}
MaxPooled adaptive_max_pool1d_with_indices(const Tensor& x, const Shape& output_size) {
  return max_pool_windows(x, 1, adaptive_grid("adaptive_max_pool1d", x, 1, output_size));
}
MaxPooled adaptive_max_pool2d_with_indices(const Tensor& x, const Shape& output_size) {
  return max_pool_windows(x, 2, adaptive_grid("adaptive_max_pool2d", x, 2, output_size));
}
Tensor adaptive_avg_pool1d(const Tensor& x, const Shape& output_size) {
  return average_pool(x, 1, adaptive_grid("adaptive_avg_pool1d", x, 1, output_size));
}
Tensor adaptive_avg_pool2d(const Tensor& x, const Shape& output_size) {
  return average_pool(x, 2, adaptive_grid("adaptive_avg_pool2d", x, 2, output_size));
}

}  // namespace rondo
