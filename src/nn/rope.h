#pragma once

#include <cstdint>
#include <span>

#include "rondo/ops.h"

namespace rondo::nn {

// RoPE's angles for one batch of tokens, which every layer shares.
struct Rotation {
  Tensor cos, sin;  // [tokens, 1, head_width / 2].
  RopeLayout layout = RopeLayout::Halves;
  // Defined if only part of a head turns: i32 [head_width], the other of each value's pair. There is then an
  // angle for each value.
  Tensor partners;

  // x [tokens, heads, head_width].
  Tensor operator()(const Tensor& x) const {
    return partners.defined() ? x * cos + index_select(x, 2, partners) * sin : rope(x, cos, sin, layout);
  }
};

// Rotary position embedding. An f32 angle is off by 0.004 at position 100,000, and a table of every position
// is large and slow to fill. So a position is split into a coarse and a fine part, each with a small table
// computed in f64, and their angles are added.
class Rope {
 public:
  Rope() = default;
  // One frequency for each pair, in radians a token, for positions below `context`. What turns is multiplied
  // by `amplitude`. Heads may be wider than the pairs.
  Rope(std::span<const double> frequencies, int64_t context, RopeLayout layout, const Device& device,
       double amplitude = 1, int64_t head_width = 0);

  // positions is i32 [tokens]. A negative one gives zeros.
  Rotation operator()(const Tensor& positions) const;

 private:
  int fine_bits_ = 0;
  Tensor fine_, coarse_;  // [positions, 2, pairs]: cosines, then sines.
  RopeLayout layout_ = RopeLayout::Halves;
  Tensor partners_;
};

}  // namespace rondo::nn
