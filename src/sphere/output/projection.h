#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "sphere/output/canvas.h"
#include "sphere/output/lattice.h"

namespace rondo::sphere {

// Where each pixel of a panel looks. One serves every field and run, until the camera moves.
class Projection {
 public:
  // A part of a pixel.
  struct Fragment {
    int column = 0;
    float south = 0;  // As Lattice::at takes them.
    float east = 0;
    float share = 1;
    float light = 1;
    float gloss = 0;
  };

  // Maps, twice as wide as high, with longitude 0 in the middle. Fields have degrees up to about `lmax`.
  static Projection equirectangular(int width, int64_t lmax);
  static Projection mollweide(int width, int64_t lmax);

  int width() const { return width_; }
  int height() const { return static_cast<int>(rows_.size()); }

  // The panel lies inside the canvas.
  void paint(Canvas& canvas, int left, int top, const Lattice& field, const Colormap& colormap, double low,
             double high) const;

 private:
  friend class Globe;

  Projection(int width, int height) : width_(width), rows_(height) {}

  // `look` fills in a fragment for a point of the panel, whose sides run from -1 to 1, or returns false.
  static Projection map(int width, int64_t lmax, bool (*look)(double x, double y, Fragment& fragment));

  int width_;
  std::vector<std::vector<Fragment>> rows_;  // Each sorted by column.
};

// A lit surface, seen from far away with north up.
class Globe {
 public:
  // `points` is [3, nlat, nphi].
  Globe(const Grid& grid, std::span<const float> points);

  // The camera stands above this latitude and longitude, in degrees. The surface fits the panel from every
  // longitude, and the height does not depend on that.
  Projection project(int width, double latitude, double longitude) const;

 private:
  using Vector = std::array<float, 3>;

  int64_t lmax_;
  int rows_;
  std::vector<Vector> points_;  // [rows + 1, 2 rows + 1], around the origin and within 1 of it.
  std::vector<Vector> normals_;
};

}  // namespace rondo::sphere
