#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <optional>
#include <utility>

// Seeded standard normal values in f64. A seed means the same here as in turing-sphere and turing-surface.
namespace rondo::sphere {

// MurmurHash3's finaliser, a bijection.
constexpr uint32_t scrambled(uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

constexpr uint32_t kGoldenStride = 0x9e3779b9U;

// mulberry32 through Box and Muller's transform: a model's `noise`.
class MulberryNormals {
 public:
  explicit MulberryNormals(uint32_t seed) : state_(seed) {}

  double normal() {
    if (spare_) return *std::exchange(spare_, std::nullopt);
    double positive = uniform();
    while (positive == 0) positive = uniform();
    const double radius = std::sqrt(-2 * std::log(positive));
    const double angle = 2 * std::numbers::pi * uniform();
    spare_ = radius * std::sin(angle);
    return radius * std::cos(angle);
  }

 private:
  double uniform() {
    uint32_t x = state_ += 0x6d2b79f5U;
    x = (x ^ (x >> 15)) * (x | 1);
    x ^= x + (x ^ (x >> 7)) * (x | 61);
    return (x ^ (x >> 14)) * 0x1p-32;
  }

  uint32_t state_;
  std::optional<double> spare_;
};

// xoshiro128** through Marsaglia's polar method: `rand` and `randn` after `rng(seed)` in numbl.
class XoshiroNormals {
 public:
  explicit XoshiroNormals(uint32_t seed) {
    for (uint32_t& word : state_) word = scrambled(seed += kGoldenStride);
  }

  // In [0, 1).
  double uniform() {
    auto& [a, b, c, d] = state_;
    const uint32_t result = std::rotl(b * 5, 7) * 9;
    const uint32_t shifted = b << 9;
    c ^= a;
    d ^= b;
    b ^= c;
    a ^= d;
    c ^= shifted;
    d = std::rotl(d, 11);
    return result * 0x1p-32;
  }

  double normal() {
    if (spare_) return *std::exchange(spare_, std::nullopt);
    while (true) {
      const double x = 2 * uniform() - 1;
      const double y = 2 * uniform() - 1;
      const double square = x * x + y * y;
      if (square == 0 || square >= 1) continue;
      const double scale = std::sqrt(-2 * std::log(square) / square);
      spare_ = y * scale;
      return x * scale;
    }
  }

 private:
  std::array<uint32_t, 4> state_{};
  std::optional<double> spare_;
};

}  // namespace rondo::sphere
