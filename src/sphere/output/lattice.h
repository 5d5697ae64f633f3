#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "rondo/sphere.h"

namespace rondo::sphere {

// A field at equally spaced angles, with both poles, and with the first longitude again at the end.
class Lattice {
 public:
  // `field` is [nlat, nphi]. The lattice has `rows` cells from pole to pole, and twice as many around.
  // Interpolation is local, of degree 5, so a field with degrees above lmax keeps them and does not ring.
  Lattice(const Grid& grid, std::span<const float> field, int rows);

  float node(int row, int column) const {
    return values_[static_cast<size_t>(row) * (2 * rows_ + 1) + column];
  }

  // At theta = pi * south and phi = 2 pi * east, both from 0 to 1.
  float at(float south, float east) const {
    const float y = south * static_cast<float>(rows_), x = east * static_cast<float>(2 * rows_);
    const int row = std::min(static_cast<int>(y), rows_ - 1);
    const int column = std::min(static_cast<int>(x), 2 * rows_ - 1);
    const float down = y - static_cast<float>(row), right = x - static_cast<float>(column);
    return (1 - down) * ((1 - right) * node(row, column) + right * node(row, column + 1)) +
           down * ((1 - right) * node(row + 1, column) + right * node(row + 1, column + 1));
  }

 private:
  int rows_;
  std::vector<float> values_;  // [rows + 1, 2 rows + 1]
};

}  // namespace rondo::sphere
