#include "sphere/output/canvas.h"

#include <algorithm>
#include <cmath>
#include <new>

#include "text/utf8.h"

#define STBTT_STATIC
#define STB_TRUETYPE_IMPLEMENTATION
#include <stb_truetype.h>
#define STBI_WRITE_NO_STDIO
#define STB_IMAGE_WRITE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_image_write.h>

namespace rondo::sphere {
namespace {

constexpr unsigned char kRegularFont[] = {
#include "fonts/Inter-Regular.inc"
};
constexpr unsigned char kBoldFont[] = {
#include "fonts/Inter-SemiBold.inc"
};

stbtt_fontinfo font_of(const Pen& pen) {
  stbtt_fontinfo font;
  stbtt_InitFont(&font, pen.bold ? kBoldFont : kRegularFont, 0);
  return font;
}

struct TypesetLine {
  std::vector<std::pair<int, double>> glyphs;  // Each with its place from the left.
  double width = 0;
};

// Digits all get the width of a zero, so that a number which changes in a movie stays in its place.
TypesetLine typeset(const stbtt_fontinfo& font, float scale, std::string_view text) {
  const auto advance = [&](int glyph) -> double {
    int units = 0;
    stbtt_GetGlyphHMetrics(&font, glyph, &units, nullptr);
    return scale * static_cast<float>(units);
  };
  TypesetLine line;
  int previous = 0;
  for (const char32_t code : utf8::decode(text)) {
    const bool digit = code >= '0' && code <= '9';
    int glyph = stbtt_FindGlyphIndex(&font, static_cast<int>(code));
    if (glyph == 0) glyph = stbtt_FindGlyphIndex(&font, '?');
    if (previous != 0 && !digit) line.width += scale * stbtt_GetGlyphKernAdvance(&font, previous, glyph);
    const double room = advance(digit ? stbtt_FindGlyphIndex(&font, '0') : glyph);
    line.glyphs.emplace_back(glyph, line.width + (room - advance(glyph)) / 2);
    line.width += room;
    previous = digit ? 0 : glyph;
  }
  return line;
}

}  // namespace

double text_width(std::string_view text, const Pen& pen) {
  const stbtt_fontinfo font = font_of(pen);
  return typeset(font, stbtt_ScaleForMappingEmToPixels(&font, static_cast<float>(pen.size)), text).width;
}

Canvas::Canvas(int width, int height)
    : width_(width), height_(height), pixels_(static_cast<size_t>(width) * height, {255, 255, 255}) {}

void Canvas::fill(int left, int top, int width, int height, Rgb color, float opacity) {
  for (int y = std::max(top, 0); y < std::min(top + height, height_); ++y) {
    for (int x = std::max(left, 0); x < std::min(left + width, width_); ++x) {
      Rgb& pixel = at(x, y);
      for (int c = 0; c < 3; ++c) pixel[c] = std::lround(pixel[c] + opacity * (color[c] - pixel[c]));
    }
  }
}

void Canvas::write(double x, double baseline, std::string_view text, const Pen& pen) {
  const stbtt_fontinfo font = font_of(pen);
  const float scale = stbtt_ScaleForMappingEmToPixels(&font, static_cast<float>(pen.size));
  const TypesetLine line = typeset(font, scale, text);
  if (pen.align != Pen::Align::Left) x -= pen.align == Pen::Align::Center ? line.width / 2 : line.width;
  for (const auto& [glyph, place] : line.glyphs) {
    const double whole = std::floor(x + place);
    int width = 0, height = 0, left = 0, top = 0;
    unsigned char* coverage = stbtt_GetGlyphBitmapSubpixel(
        &font, scale, scale, static_cast<float>(x + place - whole), 0, glyph, &width, &height, &left, &top);
    left += static_cast<int>(whole);
    top += static_cast<int>(std::lround(baseline));
    for (int i = 0; coverage != nullptr && i < width * height; ++i)
      fill(left + i % width, top + i / width, 1, 1, pen.color, static_cast<float>(coverage[i]) / 255);
    stbtt_FreeBitmap(coverage, nullptr);
  }
}

std::string_view Canvas::bytes() const {
  return {reinterpret_cast<const char*>(pixels_.data()), sizeof(Rgb) * pixels_.size()};
}

std::string Canvas::png() const {
  std::string file;
  const auto take = [](void* target, void* data, int size) {
    static_cast<std::string*>(target)->append(static_cast<char*>(data), size);
  };
  if (stbi_write_png_to_func(take, &file, width_, height_, 3, pixels_.data(), 0) == 0) throw std::bad_alloc();
  return file;
}

}  // namespace rondo::sphere
