// The element-wise operations that a GPU's own instructions lack, or get wrong at the edges.
module operations;

import target;

#if POINTERS
public static const float kInfinity = asfloat(0x7F800000u), kNaN = asfloat(0x7FC00000u);
#else
public static float kInfinity = asfloat(literal(0x7F800000u)), kNaN = asfloat(literal(0x7FC00000u));
#endif
public static const float kLog2E = 1.4426950408889634;
static const float kPi = 3.141592653589793;

// Tests on the bits, which no compiler optimises away.
public vector<bool, N> is_nan<let N : int>(vector<float, N> x) { return (asuint(x) & 0x7FFFFFFF) > 0x7F800000; }
public bool is_nan(float x) { return (asuint(x) & 0x7FFFFFFF) > 0x7F800000; }
bool4 is_infinite(float4 x) { return (asuint(x) & 0x7FFFFFFF) == 0x7F800000; }
float4 with_sign_of(float4 magnitude, float4 x) {
  return asfloat(asuint(magnitude) ^ asuint(x) & 0x80000000);
}

public float maximum(float a, float b) { return is_nan(a) || is_nan(b) ? kNaN : max(a, b); }
public float minimum(float a, float b) { return is_nan(a) || is_nan(b) ? kNaN : min(a, b); }
public float4 maximum(float4 a, float4 b) {
  return select(or(is_nan(a), is_nan(b)), float4(kNaN), max(a, b));
}
public float4 minimum(float4 a, float4 b) {
  return select(or(is_nan(a), is_nan(b)), float4(kNaN), min(a, b));
}

#if PRESERVE_NAN
[ForceInline] public bool4 less(float4 a, float4 b) { return a < b; }
[ForceInline] public bool4 less_equal(float4 a, float4 b) { return a <= b; }
#else
// NVIDIA's driver would turn a choice by a plain comparison into a maximum that drops a NaN.
public bool4 less(float4 a, float4 b) { return and(a < b, !or(is_nan(a), is_nan(b))); }
public bool4 less_equal(float4 a, float4 b) { return and(a <= b, !or(is_nan(a), is_nan(b))); }
#endif

// A GPU multiplies by the reciprocal, which is zero beyond 2^126.
public float4 divide(float4 a, float4 b) {
  let shrink = select(abs(b) > 1e37, float4(1.0 / 16), float4(1));
  return a * shrink / (b * shrink);
}

public float4 sigmoid(float4 x) { return 1 / (1 + exp(-x)); }

public float4 round_even(float4 x) {
  let below = floor(x);
  let odd = frac(below * 0.5) != 0;
  return select(or(x - below > 0.5, and(x - below == 0.5, odd)), below + 1, below);
}

// The built-in tanh overflows to NaN from about 44 on some drivers, and loses its digits near zero.
public float4 hyperbolic_tangent(float4 x) {
  let square = x * x;
  let series =
      x + x * square * (-1.0 / 3 + square * (2.0 / 15 + square * (-17.0 / 315 + square * (62.0 / 2835))));
  let decay = exp(-2 * abs(x));
  return select(abs(x) >= 0.25, with_sign_of((1 - decay) / (1 + decay), x), series);
}

// Taylor's series near zero, and Abramowitz and Stegun 7.1.26 beyond it.
public float4 error_function(float4 x) {
  let s = x * x;
  let series =
      1.1283791671 * x * (1 + s * (-1.0 / 3 + s * (1.0 / 10 + s * (-1.0 / 42 + s * (1.0 / 216 - s / 1320)))));
  let t = 1 / (1 + 0.3275911 * abs(x));
  let tail =
      t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return select(abs(x) >= 0.5, with_sign_of(1 - tail * exp(-s), x), series);
}

// sin(x + quarter_turns * pi / 2). Vulkan promises its own only 11 bits, and only within a turn.
// Pi / 2 is subtracted in parts whose multiples are exact up to |x| of about 10^5.
float4 shifted_sine(float4 x, int quarter_turns) {
  let turns = floor(x * (2 / kPi) + 0.5);
  PRECISE float4 r = settled(x - turns * 1.5703125);
  r = settled(r - turns * 4.825592041015625e-4);
  r = settled(r - turns * 1.2665987014770508e-6);
  r -= turns * 9.920935796805404e-10;
  r = clamp(r, -1, 1);
  let s = r * r;
  let sine = r + r * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s / 362880)));
  let cosine = 1 + s * (-0.5 + s * (1.0 / 24 + s * (-1.0 / 720 + s * (1.0 / 40320 - s / 3628800))));
  let quadrant = int4(turns) + quarter_turns;
  let value = select((quadrant & 1) == 0, sine, cosine);
  return select(or(is_nan(x), is_infinite(x)), float4(kNaN), select((quadrant & 2) == 0, value, -value));
}
public float4 sine(float4 x) { return shifted_sine(x, 0); }
public float4 cosine(float4 x) { return shifted_sine(x, 1); }

// As C's pow: the built-in one is undefined for a base that is not positive.
public float4 power(float4 x, float4 y) {
  let whole = floor(y) == y;
  let odd = and(whole, frac(y * 0.5) == 0.5);
  var result = select(abs(x) == 1, float4(1), exp2(y * log2(abs(x))));
  // A driver may turn the line above into its own pow, which gives zero for every power of zero.
  result = select(and(x == 0, y < 0), float4(kInfinity), result);
  result = select(odd, with_sign_of(result, x), result);
  let undefined = or(and(and(x < 0, !is_infinite(x)), !whole), or(is_nan(x), is_nan(y)));
  return select(or(y == 0, x == 1), float4(1), select(undefined, float4(kNaN), result));
}

// As C's atan2: the built-in one is undefined at the origin, and may be 4096 ulp out.
public float4 arctangent(float4 y, float4 x) {
  let steep = abs(y) > abs(x);
  var ratio = divide(min(abs(x), abs(y)), max(abs(x), abs(y)));
  ratio = select(y == 0, float4(0), select(abs(x) == abs(y), float4(1), ratio));
  // Two halvings of the angle bring the ratio below 0.2, where the series is short.
  [ForceUnroll] for (int i = 0; i < 2; i++) ratio /= 1 + sqrt(1 + ratio * ratio);
  let s = ratio * ratio;
  var angle = 4 * ratio * (1 + s * (-1.0 / 3 + s * (1.0 / 5 + s * (-1.0 / 7 + s / 9))));
  angle = select(steep, kPi / 2 - angle, angle);
  angle = select(asint(x) < 0, kPi - angle, angle);
  return select(or(is_nan(x), is_nan(y)), float4(kNaN), with_sign_of(angle, y));
}

// Integer division rounds toward minus infinity, and a zero divisor gives zero. Signed operands go by their
// magnitudes, since Vulkan leaves their remainder undefined.
public uint4 divide(uint4 a, uint4 b) { return select(b == 0, uint4(0), a / max(b, 1)); }
public uint4 modulo(uint4 a, uint4 b) { return a % max(b, 1); }
public int4 divide(int4 a, int4 b) {
  let quotient = asint(divide(asuint(abs(a)), asuint(abs(b))));
  let inexact = modulo(asuint(abs(a)), asuint(abs(b))) != 0;
  return select((a ^ b) < 0, -quotient - int4(inexact), quotient);
}
public int4 modulo(int4 a, int4 b) { return select(b == 0, int4(0), a - divide(a, b) * b); }

#if POINTERS
[ForceInline] public float4 logarithm(float4 x) { return log(x); }
#else
// WGSL defines it only for positive, finite numbers, and a browser's software renderer ignores the sign.
public float4 logarithm(float4 x) {
  let finite = select(x == 0, float4(-kInfinity), log(x));
  return select(or(is_nan(x), x < 0), float4(kNaN), select(is_infinite(x), x, finite));
}
#endif
