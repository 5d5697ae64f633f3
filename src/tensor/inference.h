#pragma once

#include <cstdint>

#include "rondo/ops.h"

// Operations that only the language models use. They have no gradients.
namespace rondo {

struct PagedScores {
  float scale = 1;
  int64_t window = 0;  // If positive, a token sees only this many positions, its own included.
  Tensor sinks;        // [heads], or undefined: one more score in each softmax, whose value is zero.
};

Tensor paged_attention(const Tensor& query, const Tensor& keys, const Tensor& values,
                       const PagedTokens& tokens, const PagedScores& scores);

// `height` matrices [outputs, inner], one below the other. 8 divides inner. Products read only those that the
// integers `chosen` [count] name, and give f32.
struct MatrixStack {
  Tensor rows;  // [height * outputs, inner], in any type or weight format, and in one buffer.
  int64_t height = 1;

  // x [count, tile, inner] -> [count, tile, outputs]: each tile, of at most 64 rows, by its own matrix. An
  // index outside the stack skips its tile, whose results are unspecified.
  Tensor by_tile(const Tensor& x, const Tensor& chosen) const;
  // x [1, inner] -> [count, outputs]. Here and below, indices are clamped.
  Tensor each(const Tensor& x, const Tensor& chosen) const;
  // x [count, inner] -> [1, outputs]: the sum of each row by its own matrix.
  Tensor summed(const Tensor& x, const Tensor& chosen) const;
};

}  // namespace rondo
