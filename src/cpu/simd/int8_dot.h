#pragma once

#include <cstring>

#include "cpu/simd/vectors.h"

RONDO_SIMD_BEGIN

HWY_INLINE Words broadcast_quad(const int8_t* x) {
  uint32_t quad = 0;
  std::memcpy(&quad, x, sizeof(quad));
  return Set(kU32, quad);
}

// Holds 4 * kQuads codes in each lane, and gives their exact products with as many activations, which lie
// within -127 to 127. Codes of eight bits are signed. Each counts as kBias more than it is.
template <int kBits, int kQuads>
class Int8Dot;

#if HWY_TARGET == HWY_AVX3

template <int kBits, int kQuads>
class Int8Dot {
 public:
  static constexpr int kBias = kBits == 8 ? 128 : 0;

  HWY_INLINE void set(int i, Words codes) { codes_[i] = Xor(codes, Set(kU32, kBias * 0x01010101U)); }

  HWY_INLINE Ints operator()(const int8_t* x) const {
    Ints sums[2] = {Zero(kI32), Zero(kI32)};  // Two chains halve the latency.
    RONDO_UNROLL
    for (int i = 0; i < kQuads; ++i) {
      sums[i % 2].raw = _mm512_dpbusd_epi32(sums[i % 2].raw, codes_[i].raw, broadcast_quad(x + 4 * i).raw);
    }
    return Add(sums[0], sums[1]);
  }

 private:
  Words codes_[kQuads];
};

#elif HWY_TARGET == HWY_AVX2

template <int kBits, int kQuads>
class Int8Dot {
 public:
  static constexpr int kBias = 0;

  HWY_INLINE void set(int i, Words codes) {
    codes_[i] = codes;
    if constexpr (kBits == 8) magnitudes_[i].raw = _mm256_abs_epi8(codes.raw);
  }

  HWY_INLINE Ints operator()(const int8_t* x) const {
    Ints sum = Zero(kI32);
    RONDO_UNROLL
    for (int first = 0; first < kQuads; first += kRun) {
      __m256i narrow = pairs(first, x);
      RONDO_UNROLL
      for (int i = first + 1; i < first + kRun; ++i) narrow = _mm256_add_epi16(narrow, pairs(i, x));
      sum = Add(sum, Ints{_mm256_madd_epi16(narrow, _mm256_set1_epi16(1))});
    }
    return sum;
  }

 private:
  // How many sums of two products fit in 16 bits.
  static constexpr int kRun = kBits == 8 ? 1 : HWY_MIN(kQuads, 128 >> kBits);

  // The instruction takes one side unsigned, so a signed code passes its sign to the activation.
  HWY_INLINE __m256i pairs(int i, const int8_t* x) const {
    const __m256i quad = broadcast_quad(x + 4 * i).raw;
    if constexpr (kBits == 8) {
      return _mm256_maddubs_epi16(magnitudes_[i].raw, _mm256_sign_epi8(quad, codes_[i].raw));
    } else {
      return _mm256_maddubs_epi16(codes_[i].raw, quad);
    }
  }

  Words codes_[kQuads];
  Words magnitudes_[kQuads];
};

#else

template <int kBits, int kQuads>
class Int8Dot {
 public:
  static constexpr int kBias = 0;

  HWY_INLINE Int8Dot() {}  // GCC would compile an implicit one without NEON's target attributes.

  HWY_INLINE void set(int i, Words codes) {
    even_[i] = even_bytes(codes);
    odd_[i] = odd_bytes(codes);
  }

  HWY_INLINE Ints operator()(const int8_t* x) const {
    Ints low = Zero(kI32);
    Ints high = Zero(kI32);
    RONDO_UNROLL
    for (int i = 0; i < kQuads; ++i) {
      const Words quad = broadcast_quad(x + 4 * i);
      low = ReorderWidenMulAccumulate(kI32, even_[i], even_bytes(quad), low, high);
      low = ReorderWidenMulAccumulate(kI32, odd_[i], odd_bytes(quad), low, high);
    }
    return RearrangeToOddPlusEven(low, high);
  }

 private:
  static constexpr hn::ScalableTag<int16_t> kI16{};
  using Shorts = hn::Vec<decltype(kI16)>;

  static HWY_INLINE Shorts odd_bytes(Words v) { return hn::ShiftRight<8>(BitCast(kI16, v)); }
  static HWY_INLINE Shorts even_bytes(Words v) { return odd_bytes(hn::ShiftLeft<8>(v)); }

  Shorts even_[kQuads];
  Shorts odd_[kQuads];
};

#endif

RONDO_SIMD_END
