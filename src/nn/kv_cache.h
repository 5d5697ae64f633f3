#pragma once

#include <cstdint>
#include <vector>

#include "rondo/ops.h"

namespace rondo::nn {

// The input of one step: a flat list of tokens, each with its sequence and position. All of it is on the
// device, so one recording serves every step. Padding has a negative position.
struct TokenBatch {
  Tensor tokens;  // i32 [tokens].
  PagedTokens places;
};

// The keys and values of every layer, in f16 pages that page tables assign to sequences. It starts
// uninitialised: attention reads only the slots that were written.
class KvCache {
 public:
  static constexpr int64_t kPageSize = 64;

  struct Layer {
    Tensor keys, values;  // [pages, kPageSize, kv_heads, head_width].

    // Stores the tokens' keys and values [tokens, kv_heads, head_width], then gives each query [tokens,
    // heads, head_width] its attention over its sequence so far.
    Tensor attend(const Tensor& query, const Tensor& key, const Tensor& value, const TokenBatch& batch,
                  float scale) const;
  };

  // What one token takes in the keys, or the values, of one layer.
  static int64_t slot_bytes(int64_t kv_heads, int64_t head_width);

  KvCache(int64_t layers, int64_t pages, int64_t kv_heads, int64_t head_width, const Device& device);

  const Layer& operator[](size_t layer) const { return layers_[layer]; }
  int64_t pages() const { return layers_.front().keys.size(0); }

 private:
  std::vector<Layer> layers_;
};

}  // namespace rondo::nn
