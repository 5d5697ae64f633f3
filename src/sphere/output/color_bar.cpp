#include "sphere/output/color_bar.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace rondo::sphere {
namespace {

struct BarTick {
  double value;
  std::string label;
};

// The multiples of `factor` times 10 to the `power` that lie in the range.
std::vector<BarTick> ticks_at(ColorRange range, int factor, int power) {
  const double spacing = factor * std::pow(10.0, power);
  const int magnitude = static_cast<int>(std::floor(std::log10(std::max(-range.low, range.high))));
  const auto last = static_cast<int64_t>(std::floor(range.high / spacing + 1e-9));
  std::vector<BarTick> ticks;
  for (auto i = static_cast<int64_t>(std::ceil(range.low / spacing - 1e-9)); i <= last; ++i) {
    const double value = static_cast<double>(i) * spacing;
    const std::string digits = i == 0 ? "0"
                               : magnitude < -4 || magnitude > 5
                                   ? fmt::format("{:.{}e}", std::abs(value), std::max(magnitude - power, 0))
                                   : fmt::format("{:.{}f}", std::abs(value), std::max(-power, 0));
    ticks.push_back({value, (i < 0 ? "−" : "") + digits});
  }
  return ticks;
}

// As many as have room.
std::vector<BarTick> choose_ticks(ColorRange range, int width, const Pen& pen) {
  const double span = range.high - range.low;
  for (int power = static_cast<int>(std::floor(std::log10(span))) - 1;; ++power) {
    for (const int factor : {1, 2, 5}) {
      std::vector<BarTick> ticks = ticks_at(range, factor, power);
      const double room = width * (factor * std::pow(10.0, power) / span) - 1.5 * pen.size;
      const auto fits = [&](const BarTick& tick) { return text_width(tick.label, pen) <= room; };
      if (ticks.size() <= 2 || (ticks.size() <= 8 && std::ranges::all_of(ticks, fits))) return ticks;
    }
  }
}

}  // namespace

void draw_color_bar(Canvas& canvas, int middle, int top, int width, std::string_view name,
                    const Colormap& colormap, ColorRange range, const Pen& pen) {
  const int left = middle - width / 2, height = static_cast<int>(0.8 * pen.size);
  const int line = std::max(1, static_cast<int>(pen.size / 14));
  for (int x = 0; x < width; ++x)
    canvas.fill(left + x, top, 1, height, colormap.colors[255 * x / (width - 1)]);
  canvas.fill(left, top + height, width, line, pen.color);
  canvas.write(left - 0.7 * pen.size, top + height, name,
               {.size = 1.2 * pen.size, .color = pen.color, .bold = true, .align = Pen::Align::Right});
  const Pen numbers = {.size = 0.9 * pen.size, .color = pen.color, .align = Pen::Align::Center};
  for (const BarTick& tick : choose_ticks(range, width, numbers)) {
    const int x =
        left +
        static_cast<int>(std::lround((tick.value - range.low) / (range.high - range.low) * (width - line)));
    canvas.fill(x, top + height, line, static_cast<int>(0.4 * pen.size), pen.color);
    canvas.write(x + line / 2.0, top + 2.2 * pen.size, tick.label, numbers);
  }
}

}  // namespace rondo::sphere
