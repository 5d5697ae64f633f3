#pragma once

#include <cmath>
#include <limits>

#include "cpu/simd/vectors.h"

// After the instruction set is selected.
#include <hwy/contrib/math/math-inl.h>

// Elementary functions over the whole range of f32. Highway's own hold only within limits.

RONDO_SIMD_BEGIN

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// The coefficients run from the constant term up.
template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(static_cast<float>(first));
  } else {
    return MulAdd(polynomial(x, rest...), x, splat(static_cast<float>(first)));
  }
}

// exp(x) is mantissa * 2^exponent.
struct Exponential {
  Floats mantissa;
  Ints exponent;
};

HWY_INLINE Exponential split_exp(Floats x) {
  const Floats shifter = splat(0x1.8p23F);  // Adding it leaves the nearest integer in the low bits.
  const Floats shifted = MulAdd(x, splat(1.44269504F), shifter);
  const Floats n = Sub(shifted, shifter);
  // ln 2 in two parts, the first short enough for an exact product.
  const Floats r = NegMulAdd(n, splat(1.42860682e-6F), NegMulAdd(n, splat(0x1.62e4p-1F), x));
  return {polynomial(r, 1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040),
          Sub(BitCast(kI32, shifted), BitCast(kI32, shifter))};
}

HWY_INLINE Floats power_of_two(Ints n) { return BitCast(kF32, hn::ShiftLeft<23>(Add(n, Set(kI32, 127)))); }

HWY_INLINE Floats exp(Floats x) {
  // Min and Max treat a NaN differently on each processor.
  const Floats bounded = IfThenElse(Gt(Abs(x), splat(104)), CopySign(splat(104), x), x);
  const Exponential e = split_exp(bounded);
  const Ints half = hn::ShiftRight<1>(e.exponent);
  return Mul(Mul(e.mantissa, power_of_two(half)), power_of_two(Sub(e.exponent, half)));
}

// For x <= 0. Results that would be subnormal, and slow to multiply, are zero.
HWY_INLINE Floats softmax_exp(Floats x) {
  const Exponential e = split_exp(x);
  return Mul(IfThenZeroElse(Lt(x, splat(-80)), e.mantissa),
             IfThenZeroElse(Lt(x, splat(-80)), power_of_two(e.exponent)));
}

HWY_INLINE Floats log(Floats x) {
  const auto tiny = Lt(x, splat(std::numeric_limits<float>::min()));
  const Floats y = Sub(hn::Log(kF32, IfThenElse(tiny, Mul(x, splat(0x1p24F)), x)),
                       IfThenElseZero(tiny, splat(16.6355323F)));  // 24 ln 2
  const Floats special = IfThenElse(Eq(x, Zero(kF32)), splat(-kInfinity), IfThenElse(tiny, NaN(kF32), x));
  return IfThenElse(And(Gt(x, Zero(kF32)), Lt(x, splat(kInfinity))), y, special);
}

HWY_INLINE Floats sigmoid(Floats x) { return Div(splat(1), Add(splat(1), exp(Neg(x)))); }

HWY_INLINE Floats tanh(Floats x) { return IfThenElse(IsNaN(x), x, hn::Tanh(kF32, x)); }

// The Taylor series below 1, and from there formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Floats erf(Floats x) {
  const Floats square = Mul(x, x);
  const Floats series = polynomial(square, 1, -1. / 3, 1. / 10, -1. / 42, 1. / 216, -1. / 1320, 1. / 9360,
                                   -1. / 75600, 1. / 685440, -1. / 6894720);
  const Floats t = Div(splat(1), MulAdd(Abs(x), splat(0.3275911F), splat(1)));
  const Floats tail = polynomial(t, 0, 0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429);
  return IfThenElse(Lt(square, splat(1)), Mul(Mul(x, splat(1.12837917F)), series),
                    CopySign(NegMulAdd(tail, softmax_exp(Neg(square)), splat(1)), x));
}

// Replaces the lanes of y whose x is beyond the range of Highway's sine and cosine.
HWY_INLINE Floats with_large_angles(Floats x, Floats y, float (*exact)(float)) {
  const auto small = Lt(Abs(x), splat(39000));
  if (AllTrue(kF32, small)) return y;
  float lanes[kLanes];
  StoreU(x, kF32, lanes);
  for (float& lane : lanes) lane = exact(lane);
  return IfThenElse(small, y, LoadU(kF32, lanes));
}

HWY_INLINE Floats sin(Floats x) { return with_large_angles(x, hn::Sin(kF32, x), sinf); }
HWY_INLINE Floats cos(Floats x) { return with_large_angles(x, hn::Cos(kF32, x), cosf); }

RONDO_SIMD_END
