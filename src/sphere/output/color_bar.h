#pragma once

#include <string_view>

#include "sphere/output/canvas.h"

namespace rondo::sphere {

struct ColorRange {
  double low = 0;
  double high = 1;
};

// A bar under the point (middle, top), with round numbers below it and its name on the left. It is
// kColorBarEms high, in the size of `pen`.
constexpr double kColorBarEms = 2.4;
void draw_color_bar(Canvas& canvas, int middle, int top, int width, std::string_view name,
                    const Colormap& colormap, ColorRange range, const Pen& pen);

}  // namespace rondo::sphere
