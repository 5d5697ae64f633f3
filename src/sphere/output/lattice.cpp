#include "sphere/output/lattice.h"

#include <array>
#include <numbers>

namespace rondo::sphere {
namespace {

constexpr int kLatticeTaps = 6;
using LatticeWeights = std::array<float, kLatticeTaps>;

// Lagrange's weights at x, for the nodes node(0), node(1) and so on.
template <typename Node>
LatticeWeights lagrange_weights(double x, const Node& node) {
  LatticeWeights weights;
  for (int i = 0; i < kLatticeTaps; ++i) {
    double product = 1;
    for (int j = 0; j < kLatticeTaps; ++j)
      if (j != i) product *= (x - node(j)) / (node(i) - node(j));
    weights[i] = static_cast<float>(product);
  }
  return weights;
}

int64_t wrapped_index(int64_t index, int64_t period) { return (index % period + period) % period; }

// [nlat, nphi] to [nlat, columns].
std::vector<float> resample_longitudes(const Grid& grid, std::span<const float> field, int columns) {
  const int64_t nphi = grid.nphi();
  std::vector<float> rings(grid.nlat() * columns);
  for (int column = 0; column < columns; ++column) {
    const int64_t first = column * nphi / columns - (kLatticeTaps / 2 - 1);
    const LatticeWeights weights =
        lagrange_weights(static_cast<double>(column * nphi) / columns,
                         [&](int tap) { return static_cast<double>(first + tap); });
    for (int tap = 0; tap < kLatticeTaps; ++tap) {
      const int64_t source = wrapped_index(first + tap, nphi);
      for (int64_t i = 0; i < grid.nlat(); ++i)
        rings[i * columns + column] += weights[tap] * field[i * nphi + source];
    }
  }
  return rings;
}

}  // namespace

Lattice::Lattice(const Grid& grid, std::span<const float> field, int rows)
    : rows_(rows), values_(static_cast<size_t>(rows + 1) * (2 * rows + 1)) {
  const int columns = 2 * rows;
  const std::vector<float> rings = resample_longitudes(grid, field, columns);
  // A meridian goes on over each pole, and comes back half a turn away: 2 nlat nodes around a great circle.
  const std::span<const double> theta = grid.theta();
  const int64_t nlat = grid.nlat();
  const auto angle = [&](int64_t index) {
    const int64_t i = wrapped_index(index, 2 * nlat);
    return std::numbers::pi * static_cast<double>(index - i) / static_cast<double>(nlat) +
           (i < nlat ? theta[i] : 2 * std::numbers::pi - theta[2 * nlat - 1 - i]);
  };
  for (int row = 0; row <= rows; ++row) {
    const double target = std::numbers::pi * row / rows;
    const int64_t first =
        std::upper_bound(theta.begin(), theta.end(), target) - theta.begin() - kLatticeTaps / 2;
    const LatticeWeights weights = lagrange_weights(target, [&](int tap) { return angle(first + tap); });
    float* line = &values_[static_cast<size_t>(row) * (columns + 1)];
    for (int tap = 0; tap < kLatticeTaps; ++tap) {
      const int64_t i = wrapped_index(first + tap, 2 * nlat);
      const float* ring = &rings[(i < nlat ? i : 2 * nlat - 1 - i) * columns];
      const int turn = i < nlat ? 0 : rows;
      for (int column = 0; column < rows; ++column) {
        line[column] += weights[tap] * ring[column + turn];
        line[column + rows] += weights[tap] * ring[column + rows - turn];
      }
    }
    line[columns] = line[0];
  }
}

}  // namespace rondo::sphere
