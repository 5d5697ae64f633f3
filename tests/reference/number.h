#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "graph/op.h"
#include "rondo/dtype.h"

namespace rondo::reference {

constexpr double kEpsilon = std::numeric_limits<float>::epsilon();
constexpr double kTiny = std::numeric_limits<float>::min();  // Devices may flush what is smaller to zero.
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Rounding to f16 changes x by at most |x| * kHalfRounding + kHalfUnderflow.
constexpr double kHalfRounding = 0x1p-11;
constexpr double kHalfUnderflow = 0x1p-25;

// A result in f64, and how far from it a right answer in f32 may lie. The bound grows with each operation, by
// that operation's own rounding and by what it makes of its inputs' bounds.
struct Number {
  double value = 0;
  double error = 0;  // Infinite where any answer is right, NaN included.

  bool admits(double answer) const {
    if (error == kInfinity) return true;
    if (std::isnan(value)) return std::isnan(answer);
    return answer == value || std::abs(answer - value) <= error;
  }
};

constexpr Number kAnything = {0, kInfinity};

using Array = std::vector<Number>;  // Row-major.

// `op` of operands held as `type`. Not Cast or Bitcast.
Number apply(Op op, DType type, Number a, Number b = {}, Number c = {});
Number cast(Number x, DType from, DType to);
Number bitcast(Number x, DType from, DType to);

inline Number operator+(Number a, Number b) { return apply(Op::Add, DType::F32, a, b); }
inline Number operator-(Number a, Number b) { return apply(Op::Sub, DType::F32, a, b); }
inline Number operator*(Number a, Number b) { return apply(Op::Mul, DType::F32, a, b); }
inline Number operator/(Number a, Number b) { return apply(Op::Div, DType::F32, a, b); }

// A sum that is taken in f32, in any order.
class Sum {
 public:
  void add(Number term) {
    value_ += term.value;
    magnitude_ += std::abs(term.value);
    errors_ += term.error;
    squared_errors_ += term.error * term.error;
    ++count_;
  }

  void add_product(Number a, Number b) {
    const double product = a.value * b.value;
    if (!std::isfinite(product)) return add(a * b);
    const double from_a = a.error == 0 ? 0 : a.error * (std::abs(b.value) + b.error);
    add({product, from_a + b.error * std::abs(a.value)});
  }

  // Where the terms' own errors may all point the same way.
  Number total() const { return with_error(errors_); }

  // Where the terms have random signs, so that their errors mostly cancel. Up to 16 errors still add in full.
  Number total_of_random_signs() const {
    return with_error(std::min(errors_, 4 * std::sqrt(squared_errors_)));
  }

 private:
  Number with_error(double inherited) const;

  double value_ = 0;
  double magnitude_ = 0;
  double errors_ = 0;
  double squared_errors_ = 0;
  int64_t count_ = 0;
};

// The relative error of an f32 sum of `count` terms, against the sum of their magnitudes.
inline double summing_error(int64_t count) {
  return (2 + std::sqrt(static_cast<double>(count)) / 2) * kEpsilon;
}

}  // namespace rondo::reference
