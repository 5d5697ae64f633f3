#include "nn/rope.h"

#include <bit>
#include <cmath>
#include <vector>

#include "base/arithmetic.h"

namespace rondo::nn {
namespace {

// For the positions 0, stride, 2 * stride and so on. The first `scaled` columns take the amplitude.
Tensor angle_table(std::span<const double> frequencies, int64_t rows, int64_t stride, const Device& device,
                   double amplitude = 1, int64_t scaled = 0) {
  const int64_t pairs = std::ssize(frequencies);
  std::vector<float> table(rows * 2 * pairs);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const double angle = static_cast<double>(row * stride) * frequencies[pair];
      const double size = pair < scaled ? amplitude : 1;
      table[2 * row * pairs + pair] = static_cast<float>(size * std::cos(angle));
      table[(2 * row + 1) * pairs + pair] = static_cast<float>(size * std::sin(angle));
    }
  }
  return tensor(table, {rows, 2, pairs}, device);
}

Rotation look_up(const Tensor& table, const Tensor& rows) {
  return {index_select(table.slice(1, 0, 1), 0, rows), index_select(table.slice(1, 1, 2), 0, rows)};
}

}  // namespace

Rope::Rope(std::span<const double> frequencies, int64_t context, RopeLayout layout, const Device& device,
           double amplitude, int64_t head_width)
    : fine_bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(context))) / 2), layout_(layout) {
  const int64_t pairs = std::ssize(frequencies);
  std::vector<double> columns(frequencies.begin(), frequencies.end());
  if (head_width > 2 * pairs) {
    // The first of a pair turns backward, which negates its sine. The rest of the head stands still.
    columns.assign(head_width, 0);
    std::vector<int32_t> partners(head_width, -1);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const int64_t first = layout == RopeLayout::Halves ? pair : 2 * pair;
      const int64_t second = first + (layout == RopeLayout::Halves ? pairs : 1);
      columns[first] = -frequencies[pair];
      columns[second] = frequencies[pair];
      partners[first] = static_cast<int32_t>(second);
      partners[second] = static_cast<int32_t>(first);
    }
    partners_ = tensor(partners, {head_width}, device);
  }
  fine_ = angle_table(columns, 1 << fine_bits_, 1, device, amplitude, 2 * pairs);
  coarse_ = angle_table(columns, ceil_div(context, 1 << fine_bits_), 1 << fine_bits_, device);
}

Rotation Rope::operator()(const Tensor& positions) const {
  const Rotation a = look_up(coarse_, positions >> fine_bits_);
  const Rotation b = look_up(fine_, positions & ((1 << fine_bits_) - 1));
  return {a.cos * b.cos - a.sin * b.sin, a.sin * b.cos + a.cos * b.sin, layout_, partners_};
}

}  // namespace rondo::nn
