#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sphere/output/colormap.h"

namespace rondo::sphere {

struct Pen {
  enum class Align : uint8_t { Left, Center, Right };

  double size = 14;  // Pixels to the em.
  Rgb color = {0, 0, 0};
  bool bold = false;
  Align align = Align::Left;
};

// Text is UTF-8. Letters other than Latin and Greek become question marks.
double text_width(std::string_view text, const Pen& pen);

// An image that starts white. What falls outside it is not drawn.
class Canvas {
 public:
  Canvas(int width, int height);

  int width() const { return width_; }
  int height() const { return height_; }
  Rgb& at(int x, int y) { return pixels_[static_cast<size_t>(y) * width_ + x]; }

  void fill(int left, int top, int width, int height, Rgb color, float opacity = 1);
  void write(double x, double baseline, std::string_view text, const Pen& pen);

  // Rows from the top, with three bytes to a pixel.
  std::string_view bytes() const;
  std::string png() const;

 private:
  int width_;
  int height_;
  std::vector<Rgb> pixels_;
};

}  // namespace rondo::sphere
