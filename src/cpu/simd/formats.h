#pragma once

#include <cstddef>

#include "cpu/simd/vectors.h"

// A panel keeps each block as its file does, but transposed: each 32-bit word of the block becomes a vector,
// with one row to each lane, and so does each f16. A format therefore decodes all the rows at once, with the
// shifts and masks that it would use for one.
//
// A weight is scale * (code - kCentre), plus `offset` where a format defines one. Each group of kGroup
// weights has a scale. codes(group, i) has the group's codes 4 * i to 4 * i + 3 in the bytes of each lane.
// Codes have kBits bits; those of eight are signed.

RONDO_SIMD_BEGIN

template <int kWeights, int kHalfCount, int kWordCount>
struct PanelBlock {
  static constexpr int64_t kSize = kWeights;
  static constexpr int64_t kHalves = kHalfCount;
  static constexpr int64_t kWords = kWordCount;
  static constexpr int64_t kFileBytes = 2 * kHalves + 4 * kWords;
  static constexpr int64_t kBytes = kFileBytes * kLanes;
  static constexpr int kGroup = 32;
  static constexpr int kCentre = 0;
  static constexpr bool kHalvesFirst = true;  // In the file.

  static HWY_INLINE uint32_t pack_first_word(uint32_t word) { return word; }

  HWY_INLINE Words word(int64_t i) const {
    return LoadU(kU32, reinterpret_cast<const uint32_t*>(data) + i * kLanes);
  }

  HWY_INLINE Floats half(int64_t i) const { return load_f16(kF32, data + (4 * kWords + 2 * i) * kLanes); }

  // Moves `count` bits of each byte of a word from bit `from` to bit `to`, and clears the rest.
  HWY_INLINE Words bits(int64_t i, int from, int count, int to = 0) const {
    const Words moved = from >= to ? ShiftRightSame(word(i), from - to) : ShiftLeftSame(word(i), to - from);
    return And(moved, Set(kU32, (((1U << count) - 1) << to) * 0x01010101U));
  }

  const std::byte* data;
};

HWY_INLINE Floats signed_byte(Words word, int i) {
  return ConvertTo(kF32, hn::ShiftRight<24>(BitCast(kI32, ShiftLeftSame(word, 24 - 8 * i))));
}

template <int kHalfCount>
struct FourBitBlock : PanelBlock<32, kHalfCount, 4> {
  static constexpr int kBits = 4;

  HWY_INLINE Words codes(int /*group*/, int i) const { return this->bits(i % 4, i / 4 * 4, 4); }
  HWY_INLINE Floats scale(int /*group*/) const { return this->half(0); }
};

template <int kHalfCount>
struct FiveBitBlock : PanelBlock<32, kHalfCount, 5> {
  static constexpr int kBits = 5;

  // Moves the fifth bit of weight 4 * i + j to bit i of byte j, by swapping the bits of its index.
  static HWY_INLINE uint32_t pack_first_word(uint32_t word) {
    const auto swap = [&](uint32_t mask, int distance) {
      const uint32_t differing = (word ^ word >> distance) & mask;
      word ^= differing | differing << distance;
    };
    swap(0x22222222, 1);
    swap(0x0A0A0A0A, 3);
    swap(0x00CC00CC, 6);
    swap(0x0000F0F0, 12);
    return word;
  }

  HWY_INLINE Words codes(int /*group*/, int i) const {
    return Or(this->bits(1 + i % 4, i / 4 * 4, 4), this->bits(0, i, 1, 4));
  }
  HWY_INLINE Floats scale(int /*group*/) const { return this->half(0); }
};

struct Q4_0 : FourBitBlock<1> {
  static constexpr int kCentre = 8;
};

struct Q4_1 : FourBitBlock<2> {
  HWY_INLINE Floats offset(int /*group*/) const { return half(1); }
};

struct Q5_0 : FiveBitBlock<1> {
  static constexpr int kCentre = 16;
};

struct Q5_1 : FiveBitBlock<2> {
  HWY_INLINE Floats offset(int /*group*/) const { return half(1); }
};

struct Q8_0 : PanelBlock<32, 1, 8> {
  static constexpr int kBits = 8;

  HWY_INLINE Words codes(int /*group*/, int i) const { return word(i); }
  HWY_INLINE Floats scale(int /*group*/) const { return half(0); }
};

// Eight groups, whose 6-bit scales and minimums fill the first three words.
template <int kWordCount>
struct SixBitScaledBlock : PanelBlock<256, 2, kWordCount> {
  HWY_INLINE Floats field(int group, int which) const {
    const Words four =
        group < 4 ? this->bits(which, 0, 6) : Or(this->bits(2, 4 * which, 4), this->bits(which, 6, 2, 4));
    return signed_byte(four, group % 4);
  }

  HWY_INLINE Floats scale(int group) const { return Mul(this->half(0), field(group, 0)); }
  HWY_INLINE Floats offset(int group) const { return Mul(Neg(this->half(1)), field(group, 1)); }
};

struct Q4_K : SixBitScaledBlock<35> {
  static constexpr int kBits = 4;

  HWY_INLINE Words codes(int group, int i) const { return bits(3 + group / 2 * 8 + i, group % 2 * 4, 4); }
};

struct Q5_K : SixBitScaledBlock<43> {
  static constexpr int kBits = 5;

  HWY_INLINE Words codes(int group, int i) const {
    return Or(bits(11 + group / 2 * 8 + i, group % 2 * 4, 4), bits(3 + i, group, 1, 4));
  }
};

struct Q6_K : PanelBlock<256, 1, 52> {
  static constexpr int kBits = 6;
  static constexpr int kGroup = 16;
  static constexpr int kCentre = 32;
  static constexpr bool kHalvesFirst = false;

  HWY_INLINE Words codes(int group, int i) const {
    return Or(bits(group / 8 * 16 + group % 4 * 4 + i, group / 4 % 2 * 4, 4),
              bits(32 + group / 8 * 8 + group % 2 * 4 + i, group / 2 % 4 * 2, 2, 4));
  }
  HWY_INLINE Floats scale(int group) const {
    return Mul(half(0), signed_byte(word(48 + group / 4), group % 4));
  }
};

RONDO_SIMD_END
