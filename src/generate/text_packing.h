#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace rondo {

// Texts are packed into rows of at least this many tokens, which is one tile of attention. What a batch
// leaves unused of them may be cut off afterwards.
constexpr int64_t kShortestRow = 64;

// Rows of equal length, each of which holds a few texts side by side.
struct TextBatch {
  struct Place {
    int64_t text;
    int64_t row;
    int64_t number;  // Among the texts of that row.
    int64_t offset;  // In that row.
  };

  int64_t rows = 0, length = 0;
  std::vector<Place> places;
};

struct PackingLimits {
  int64_t most_tokens;  // In a batch, unless one row is longer.
  int64_t most_in_row;  // Texts.
  // Whether each shape has kernels to compile, so that a few shapes matter more than a little padding.
  bool few_shapes;
};

// Packs texts of these lengths, which are positive, with little padding. The longest come first, and the
// shorter fill the gaps beside them.
std::vector<TextBatch> pack_texts(std::span<const int64_t> lengths, const PackingLimits& limits);

}  // namespace rondo
