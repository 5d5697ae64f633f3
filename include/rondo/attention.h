#pragma once

#include <cstdint>
#include <optional>

#include "rondo/tensor.h"

namespace rondo {

// Any of these may be combined. Key j is at position j, and query i at query_offset + i.
struct AttentionOptions {
  // Both broadcast to the scores, [..., heads, queries, keys].
  Tensor mask;  // Bool: true where a query may see a key.
  Tensor bias;  // Float: added to the scaled scores. Minus infinity hides a key.

  double dropout = 0;             // The share of the weights that is zeroed. The rest grow to make up for it.
  bool is_causal = false;         // A query sees no later position.
  std::optional<int64_t> window;  // A query sees only positions less than this far from its own.
  int64_t query_offset = 0;
  std::optional<double> scale;  // Of the scores. By default, 1 / sqrt(width).
  bool enable_gqa = false;      // Each head of the key and the value may serve several neighbouring heads.
};

// softmax(scale * query key^T + bias) value, for query [..., heads, queries, width], key [..., heads, keys,
// width] and value [..., heads, keys, value_width] of one float type. All but their last two axes broadcast.
// A query that sees no key gives zeros.
//
// The result is [..., heads, queries, value_width], laid out so that swapping heads and queries makes it
// contiguous. The scores are never stored, except for widths beyond 256, the gradient of the bias, and
// gradients of gradients.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace rondo
