#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/routines.h"

namespace rondo::cpu {

// Reads a pattern of offsets a vector at a time, by loading the elements near each other and permuting them.
// That suits repeats and small strides, as pooling has.
class Shuffles {
 public:
  Shuffles() = default;
  // For elements of one or four bytes. It stays empty for others, and if the offsets lie too far apart.
  Shuffles(std::span<const int64_t> pattern, int64_t element_bytes, const Routines& routines);

  explicit operator bool() const { return !chunks_.empty(); }

  // These give `count` of the pattern from `first`, and may write a vector more.
  void read(const void* origin, int64_t first, int64_t count, void* out) const;
  void enumerate(int64_t origin, int64_t first, int64_t count, Word* out) const;

 private:
  const TileRoutines* routines_ = nullptr;
  std::vector<int32_t> offsets_;
  std::vector<uint8_t> low_bytes_;  // Of the offsets, for elements of one byte.
  std::vector<Chunk> chunks_;       // From each position.
};

}  // namespace rondo::cpu
