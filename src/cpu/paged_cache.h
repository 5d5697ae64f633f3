#pragma once

#include <algorithm>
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
        positions_(context.address<int32_t>(step.positions)) {
    context.will_read(&step);
  }

  int64_t sequence(int64_t token) const {
    return std::clamp<int64_t>(sequences_[token], 0, step_.sequence_count - 1);
  }

  // -1 for padding.
  int64_t position(int64_t token) const {
    return std::clamp<int64_t>(positions_[token], -1, step_.pages_per_sequence * step_.page_size - 1);
  }

  // Both are [kv_heads, head_width].
  uint16_t* keys(int64_t sequence, int64_t position) const { return keys_ + offset(sequence, position); }
  uint16_t* values(int64_t sequence, int64_t position) const { return values_ + offset(sequence, position); }

  // The block that starts at `first`, a multiple of its size, up to the position `end`.
  CacheBlock block(int64_t sequence, int64_t head, int64_t first, int64_t end) const {
    const int64_t start = offset(sequence, first) + head * step_.head_width;
    return {keys_ + start,    values_ + start, step_.kv_heads * step_.head_width,
            step_.head_width, first,           std::min(CacheBlock::kSize, end - first)};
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
};

}  // namespace rondo::cpu
