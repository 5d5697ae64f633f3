#include "cpu/shuffles.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace rondo::cpu {

Shuffles::Shuffles(std::span<const int64_t> pattern, int64_t element_bytes, const Routines& routines)
    : routines_(&routines.tiles) {
  const auto is_far = [](int64_t offset) { return std::abs(offset) > INT32_MAX / 2; };
  if (element_bytes == 2 || std::ranges::any_of(pattern, is_far)) return;
  const int64_t size = std::ssize(pattern);
  const int64_t lanes = element_bytes == 1 ? 16 : routines.lanes;
  const int64_t reach = element_bytes == 1 ? 16 : 2 * lanes;
  std::vector<Chunk> chunks;
  for (int64_t first = 0; first < size; ++first) {
    int64_t low = pattern[first];
    int64_t high = low;
    int64_t count = 1;
    for (; count < std::min(lanes, size - first); ++count) {
      const int64_t next = pattern[first + count];
      if (std::max(high, next) - std::min(low, next) >= reach) break;
      low = std::min(low, next);
      high = std::max(high, next);
    }
    chunks.push_back({static_cast<int32_t>(low), static_cast<int16_t>(count),
                      static_cast<int16_t>(high - low >= lanes ? lanes : 0)});
  }

  // A chunk costs about as much as three elements that are moved alone.
  int64_t used = 0;
  for (int64_t at = 0; at < size; at += chunks[at].count) ++used;
  if (3 * used > size) return;
  chunks_ = std::move(chunks);
  offsets_.assign(pattern.begin(), pattern.end());
  offsets_.resize(size + kMaxLanes);
  if (element_bytes == 1) low_bytes_.assign(offsets_.begin(), offsets_.end());
}

void Shuffles::read(const void* origin, int64_t first, int64_t count, void* out) const {
  if (low_bytes_.empty()) {
    routines_->shuffle_words(static_cast<const Word*>(origin), &offsets_[first], &chunks_[first], count,
                             static_cast<Word*>(out));
  } else {
    routines_->shuffle_bytes(static_cast<const uint8_t*>(origin), &low_bytes_[first], &chunks_[first], count,
                             static_cast<uint8_t*>(out));
  }
}

void Shuffles::enumerate(int64_t origin, int64_t first, int64_t count, Word* out) const {
  std::array<Word, kMaxLanes> origins;
  origins.fill(static_cast<Word>(origin));
  const std::array<Operand, 2> terms = {
      {{reinterpret_cast<const Word*>(&offsets_[first])}, {origins.data(), 0}}};
  routines_->operation(Op::Add, DType::I32)(terms.data(), count, out);
}

}  // namespace rondo::cpu
