#include "nn/rope.h"

#include <bit>
#include <cmath>
#include <vector>

#include "base/arithmetic.h"

namespace rondo::nn {
namespace {

// For the positions 0, stride, 2 * stride and so on.
Tensor angle_table(std::span<const double> frequencies, int64_t rows, int64_t stride, const Device& device) {
  const int64_t pairs = std::ssize(frequencies);
  std::vector<float> table(rows * 2 * pairs);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const double angle = static_cast<double>(row * stride) * frequencies[pair];
      table[2 * row * pairs + pair] = static_cast<float>(std::cos(angle));
      table[(2 * row + 1) * pairs + pair] = static_cast<float>(std::sin(angle));
    }
  }
  return tensor(table, {rows, 2, pairs}, device);
}

Rotation look_up(const Tensor& table, const Tensor& rows) {
  return {index_select(table.slice(1, 0, 1), 0, rows), index_select(table.slice(1, 1, 2), 0, rows)};
}

}  // namespace

Rope::Rope(std::span<const double> frequencies, int64_t context, RopeLayout layout, const Device& device)
    : fine_bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(context))) / 2),
      fine_(angle_table(frequencies, 1 << fine_bits_, 1, device)),
      coarse_(angle_table(frequencies, ceil_div(context, 1 << fine_bits_), 1 << fine_bits_, device)),
      layout_(layout) {}

Rotation Rope::operator()(const Tensor& positions) const {
  const Rotation a = look_up(coarse_, positions >> fine_bits_);
  const Rotation b = look_up(fine_, positions & ((1 << fine_bits_) - 1));
  return {a.cos * b.cos - a.sin * b.sin, a.sin * b.cos + a.cos * b.sin, layout_};
}

}  // namespace rondo::nn
