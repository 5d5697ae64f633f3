#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/context.h"
#include "plan/step.h"

namespace rondo::cpu {

// Finds an attention step's keys and values. Whatever its tables hold, it stays within them.
class PagedCache {
 public:
  PagedCache(const AttentionStep& step, Context& context)
      : step_(step),
        keys_(context.address<uint16_t>(step.keys)),
        values_(context.address<uint16_t>(step.values)),
        page_table_(context.address<int32_t>(step.page_table)),
        sequences_(context.address<int32_t>(step.sequences)),
        positions_(context.address<int32_t>(step.positions)),
        sinks_(step.sinks ? context.address<float>(*step.sinks) : nullptr) {
    context.will_read(&step);
  }

  int64_t sequence(int64_t token) const {
    return std::clamp<int64_t>(sequences_[token], 0, step_.sequence_count - 1);
  }

  // -1 for padding.
  int64_t position(int64_t token) const {
    return std::clamp<int64_t>(positions_[token], -1, step_.pages_per_sequence * step_.page_size - 1);
  }

  // The first position that a token at `position` sees, and the start of the block that holds it.
  int64_t first_seen(int64_t position) const {
    return step_.window > 0 ? std::max<int64_t>(position + 1 - step_.window, 0) : 0;
  }
  int64_t first_block(int64_t position) const {
    return first_seen(position) / CacheBlock::kSize * CacheBlock::kSize;
  }

  // What a head's sink adds to a softmax's total, which is relative to the score `largest`.
  float sink_weight(int64_t head, float largest) const {
    return sinks_ != nullptr ? std::exp(sinks_[head] - largest) : 0;
  }

  // Both are [kv_heads, head_width].
  uint16_t* keys(int64_t sequence, int64_t position) const { return keys_ + offset(sequence, position); }
  uint16_t* values(int64_t sequence, int64_t position) const { return values_ + offset(sequence, position); }

  // From `first` to the end of its block, or to the position `end`.
  CacheBlock block(int64_t sequence, int64_t head, int64_t first, int64_t end) const {
    const int64_t start = offset(sequence, first) + head * step_.head_width;
    return {.keys = keys_ + start,
            .values = values_ + start,
            .stride = step_.kv_heads * step_.head_width,
            .width = step_.head_width,
            .first_position = first,
            .count = std::min(CacheBlock::kSize - first % CacheBlock::kSize, end - first),
            .window = step_.window};
  }

 private:
  int64_t offset(int64_t sequence, int64_t position) const {
    const int64_t page = page_table_[sequence * step_.pages_per_sequence + position / step_.page_size];
    const int64_t slot =
        std::clamp<int64_t>(page, 0, step_.page_count - 1) * step_.page_size + position % step_.page_size;
    return slot * step_.kv_heads * step_.head_width;
  }

  const AttentionStep& step_;
  uint16_t* keys_;
  uint16_t* values_;
  const int32_t* page_table_;
  const int32_t* sequences_;
  const int32_t* positions_;
  const float* sinks_;
};

}  // namespace rondo::cpu
