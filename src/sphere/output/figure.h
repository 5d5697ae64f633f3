#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sphere/output/color_bar.h"
#include "sphere/output/experiment.h"
#include "sphere/output/projection.h"

namespace rondo::sphere {

struct FigureStyle {
  enum class View : uint8_t { Globe, Map, Mollweide };

  View view = View::Globe;
  std::string colormap = "viridis";
  std::vector<std::string> fields;  // By default all of them, or the first in a sweep.
  std::optional<int> size;          // The width of a panel, in pixels.
  std::optional<ColorRange> range;  // By default each field's own, in each picture.
  double latitude = 25;             // Of the camera, in degrees.
  double longitude = -65;
};

// A captioned picture of fields, side by side, each over its colour bar. A sweep gives a contact sheet, with
// a panel for each run. Both sides are even, as H.264 needs.
class Figure {
 public:
  static constexpr int kMostPixels = 16384;  // Along a side.

  // `points` is [3, nlat, nphi].
  Figure(Experiment experiment, Grid grid, std::span<const float> points, FigureStyle style);

  int width() const { return width_; }
  int height() const { return height_; }

  // The globe has turned eastwards by `rotation` degrees.
  Canvas draw(const Snapshot& snapshot, double rotation = 0);

 private:
  Projection project(int width, double rotation) const;
  void arrange();
  int ems(double count) const;
  ColorRange range_of(const Snapshot& snapshot, const std::string& field) const;
  std::vector<std::string> row_labels(int row) const;
  void draw_heading(Canvas& canvas, const Snapshot& snapshot) const;
  void draw_field(Canvas& canvas, int left, const Snapshot& snapshot, const std::string& field) const;
  void label_panel(Canvas& canvas, int left, int top, int64_t run, const BlowUp* blow_up) const;
  void draw_degrees(Canvas& canvas, int left, int top) const;

  Experiment experiment_;
  Grid grid_;
  FigureStyle style_;
  std::optional<Globe> globe_;
  std::optional<Projection> projection_;
  double rotation_ = 0;  // Of `projection_`.

  int columns_ = 1;  // Of panels, for each field.
  int rows_ = 1;
  double em_ = 0;
  std::vector<std::string> caption_;  // Lines.
  // In pixels. A block is a field's panels, after the indent that holds their labels.
  int width_ = 0, height_ = 0;
  int left_ = 0, top_ = 0;  // Of the first panel.
  int column_pitch_ = 0, row_pitch_ = 0, block_pitch_ = 0;
  int block_width_ = 0, bar_top_ = 0;
};

}  // namespace rondo::sphere
