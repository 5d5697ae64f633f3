#pragma once

#include <cstdint>

namespace rondo {

// Element-wise operations. Both sides of a binary one have the same type: f32, i32, u32 or bool.
enum class Op : uint8_t {
  // Unary. Neg and Abs take integers too; Not takes integers (bitwise) and bool; Popcount takes integers.
  Neg,
  Abs,
  Exp,
  Log,
  Sqrt,
  Rsqrt,
  Sin,
  Cos,
  Tanh,
  Erf,
  Sigmoid,
  Floor,
  Round,  // Ties go to even.
  Not,
  Popcount,
  // Float to integer truncates, and is unspecified out of range. Integers wrap. To bool means "is not zero".
  Cast,
  Bitcast,  // Between f32, i32 and u32.

  // Binary. Integer arithmetic wraps.
  Add,
  Sub,
  Mul,
  Div,  // Integers round toward minus infinity; dividing one by zero gives zero.
  Mod,  // Integers only. Has the sign of the divisor; zero for a zero divisor.
  Max,  // Max and Min pass a NaN on.
  Min,
  Pow,  // As std::pow.
  Atan2,
  And,
  Or,
  Xor,
  ShiftLeft,  // Shifts use the low five bits of the count. An i32 shifts right arithmetically.
  ShiftRight,
  Equal,
  NotEqual,
  Less,
  LessEqual,

  Select,  // condition ? a : b
};

enum class Reduction : uint8_t { Sum, Max, Min };  // Max and Min pass a NaN on.

// What happens to a product's left side before it is multiplied.
enum class Rounding : uint8_t {
  None,
  F16,
  BF16,  // Only for a left side that is bf16 already, so it changes nothing.
  // Each 32 values along the inner axis become scale * round(x / scale), where scale = max|x| / 127 is an
  // f32. A block that holds a NaN or an infinity makes its products NaN.
  Int8,
};

constexpr bool in_halves(Rounding rounding) {
  return rounding == Rounding::F16 || rounding == Rounding::BF16;
}

}  // namespace rondo
