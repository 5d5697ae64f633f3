// Element-wise functions.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/fail.h"
#include "rondo/autograd.h"
#include "rondo/math.h"
#include "tensor/access.h"
#include "tensor/math/float_parts.h"
#include "tensor/operands.h"
#include "tensor/widening.h"

namespace rondo {
namespace {

constexpr double kFloatInfinity = std::numeric_limits<double>::infinity();

using FloatFunction = Tensor (*)(const Tensor&);

// A function of one float, whose formula has branches or cancellations that its derivative is better without.
Tensor with_derivative(std::string_view op, const Tensor& x, FloatFunction function,
                       FloatFunction derivative) {
  const Tensor wide = widen(x);
  const auto forward = [&] { return std::vector{function(wide)}; };
  const auto rule = [derivative](const Backward& pass) {
    return std::vector{pass.gradients[0] * derivative(pass.inputs[0])};
  };
  return custom_gradient(op, {wide}, Saves::Inputs, forward, rule)[0].to(float_type_of(x));
}

// With the coefficient of the highest power first.
Tensor horner(const Tensor& x, std::initializer_list<double> coefficients) {
  Operand total = *coefficients.begin();
  for (const double* next = coefficients.begin() + 1; next != coefficients.end(); ++next)
    total = total * x + *next;
  return total.tensor();
}

Tensor truth_of(const Tensor& x) { return x.to(DType::Bool); }

Tensor integer_power(Tensor base, int64_t exponent) {
  Tensor result = ones_like(base);
  for (; exponent > 0; exponent /= 2, base = base * base) {
    if (exponent % 2 == 1) result = result * base;
  }
  return result;
}

Tensor integer_power(const Tensor& base, const Tensor& exponent) {
  Tensor result = ones_like(base);
  Tensor factor = base;
  for (int bit = 0; bit < 31; ++bit, factor = factor * factor)
    result = where((exponent >> bit & 1) != 0, result * factor, result);
  return where((exponent < 0) & (abs(base) != 1), 0, result);
}

Tensor float_power(const Tensor& x, double exponent) {
  if (exponent == 1) return x.clone();
  if (exponent == 2) return x * x;
  if (exponent == 3) return x * x * x;
  if (exponent == -1) return 1 / x;
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return rsqrt(x);
  return pow(x, exponent);
}

// a mod b for a, b >= 0 and a quotient below 2^22. Halves of 12 bits multiply exactly.
Tensor short_remainder(const Tensor& a, const Tensor& b) {
  const auto high = [](const Tensor& x) { return bitcast(bitcast(x, DType::U32) & 0xFFFFF000, DType::F32); };
  const Tensor q = floor(a / b);
  const Tensor q_high = high(q);
  const Tensor q_low = q - q_high;
  const Tensor b_high = high(b);
  const Tensor b_low = b - b_high;
  const Tensor rest = a - q_high * b_high - q_high * b_low - q_low * b_high - q_low * b_low;
  return where(a < b, a, where(rest < 0, rest + b, where(rest >= b, rest - b, rest)));
}

Tensor float_remainder(std::string_view op, const Tensor& a, const Tensor& b, bool sign_of_divisor) {
  const auto forward = [&] {
    const Tensor divisor = abs(b);
    Tensor rest = where(abs(a) < divisor * 0x1p60, abs(a), std::nan(""));
    for (const double scale : {0x1p40, 0x1p20, 1.0}) rest = short_remainder(rest, divisor * scale);
    rest = with_sign_of(rest, a);
    return std::vector{sign_of_divisor ? where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest) : rest};
  };
  const auto rule = [](const Backward& pass) {
    const Tensor& gradient = pass.gradients[0];
    if (!pass.needed[1]) return std::vector{gradient, Tensor()};
    return std::vector{gradient, gradient * round((pass.outputs[0] - pass.inputs[0]) / pass.inputs[1])};
  };
  return custom_gradient(op, {a, b}, Saves::Both, forward, rule)[0];
}

Tensor any_remainder(std::string_view op, const Operand& a, const Operand& b, bool sign_of_divisor) {
  const Tensor frame = arithmetic_frame(op, a, b);
  if (is_float(frame.dtype())) {
    return float_remainder(op, tensor_from(a, DType::F32, frame.device()),
                           tensor_from(b, DType::F32, frame.device()), sign_of_divisor)
        .to(frame.dtype());
  }
  Tensor rest = a % b;
  if (sign_of_divisor) return rest;
  return where((rest != 0) & ((rest < 0) != (tensor_from(a, frame.dtype(), frame.device()) < 0)), rest - b,
               rest);
}

double largest_finite(DType type) {
  return type == DType::F16 ? 65504 : type == DType::BF16 ? 0x1.FEp127 : std::numeric_limits<float>::max();
}

}  // namespace

Tensor sign(const Tensor& x) {
  constexpr FloatFunction kSign = [](const Tensor& y) {
    return ((y > 0).to(DType::I32) - (y < 0).to(DType::I32)).to(y.dtype());
  };
  return is_float(x.dtype()) ? with_derivative("sign", x, kSign, zeros_like) : kSign(x);
}

Tensor ceil(const Tensor& x) { return is_float(x.dtype()) ? -floor(-x) : x.clone(); }
Tensor trunc(const Tensor& x) { return is_float(x.dtype()) ? where(x < 0, ceil(x), floor(x)) : x.clone(); }
Tensor square(const Tensor& x) { return x * x; }
Tensor reciprocal(const Tensor& x) { return 1 / x; }

// Near 1, a GPU's logarithm has an absolute error, so this takes the series of 2 atanh(y / (2 + y)) there.
Tensor log1p(const Tensor& x) {
  return with_derivative(
      "log1p", x,
      [](const Tensor& y) {
        const Tensor ratio = y / (2 + y);
        const Tensor series = horner(ratio * ratio, {2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2});
        return where(abs(y) < 0.4, ratio * series, log(1 + y));
      },
      [](const Tensor& y) { return 1 / (1 + y); });
}

Tensor expm1(const Tensor& x) {
  return with_derivative(
      "expm1", x,
      [](const Tensor& y) {
        const Tensor series = horner(y, {1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1});
        return where(abs(y) < 0.35, y * series, exp(y) - 1);
      },
      exp);
}

// The binary exponent is split off, so that a power of two gives an integer.
Tensor log2(const Tensor& x) {
  return with_derivative(
      "log2", x,
      [](const Tensor& y) {
        constexpr int32_t kRootOfHalf = 0x3F3504F3;
        const Tensor bits = bitcast(y, DType::I32);
        const Tensor exponent = (bits - kRootOfHalf) >> 23;
        const Tensor fraction = bitcast(bits - (exponent << 23), DType::F32);
        const Tensor is_normal = (y >= std::numeric_limits<float>::min()) & (y < kFloatInfinity);
        return where(is_normal, exponent + log1p(fraction - 1) * std::numbers::log2e,
                     log(y) * std::numbers::log2e);
      },
      [](const Tensor& y) { return std::numbers::log2e / y; });
}

Tensor log10(const Tensor& x) { return (log(widen(x)) * std::numbers::log10e).to(float_type_of(x)); }
Tensor exp2(const Tensor& x) { return pow(2.0, x); }

Tensor tan(const Tensor& x) {
  const Tensor y = widen(x);
  return (sin(y) / cos(y)).to(float_type_of(x));
}

Tensor asin(const Tensor& x) {
  return with_derivative(
      "asin", x, [](const Tensor& y) { return atan2(y, sqrt((1 - y) * (1 + y))); },
      [](const Tensor& y) { return rsqrt((1 - y) * (1 + y)); });
}

Tensor acos(const Tensor& x) {
  return with_derivative(
      "acos", x, [](const Tensor& y) { return atan2(sqrt((1 - y) * (1 + y)), y); },
      [](const Tensor& y) { return -rsqrt((1 - y) * (1 + y)); });
}

Tensor atan(const Tensor& x) { return atan2(x, 1.0); }

Tensor sinh(const Tensor& x) {
  return with_derivative(
      "sinh", x, [](const Tensor& y) { return tanh(y) * cosh(y); }, cosh);
}

// exp(|y|) overflows before its half does.
Tensor cosh(const Tensor& x) {
  return with_derivative(
      "cosh", x,
      [](const Tensor& y) {
        const Tensor root = exp(0.5 * abs(y));
        const Tensor half = 0.5 * root * root;
        return half + 0.25 / half;
      },
      sinh);
}

Tensor isnan(const Tensor& x) { return x != x; }  // NOLINT(misc-redundant-expression)
Tensor isinf(const Tensor& x) { return abs(x.detach()) == kFloatInfinity; }
Tensor isfinite(const Tensor& x) { return abs(x.detach()) < kFloatInfinity; }

Tensor nan_to_num(const Tensor& x, double nan, std::optional<double> positive,
                  std::optional<double> negative) {
  if (!is_float(x.dtype())) return x.clone();
  const double largest = largest_finite(x.dtype());
  const Tensor bounded = where(x == kFloatInfinity, positive.value_or(largest),
                               where(x == -kFloatInfinity, negative.value_or(-largest), x));
  return where(isnan(x), nan, bounded);
}

Tensor logical_not(const Tensor& x) { return ~truth_of(x); }
Tensor logical_and(const Tensor& a, const Tensor& b) { return truth_of(a) & truth_of(b); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return truth_of(a) | truth_of(b); }
Tensor logical_xor(const Tensor& a, const Tensor& b) { return truth_of(a) ^ truth_of(b); }

Tensor power(const Operand& base, const Operand& exponent) {
  if (is_float(base.dtype()) || is_float(exponent.dtype())) {
    if (base.is_number() || !exponent.is_number()) return pow(base, exponent);
    return float_power(widen(base.tensor()), exponent.number()).to(float_type_of(base.tensor()));
  }
  const Tensor frame = arithmetic_frame("pow", base, exponent);
  const Tensor factor = tensor_from(base, frame.dtype(), frame.device());
  if (!exponent.is_number()) return integer_power(factor, exponent.tensor().to(frame.dtype()));
  if (exponent.number() < 0)
    fail("pow: integers cannot be raised to the negative power {}", exponent.number());
  return integer_power(factor, static_cast<int64_t>(std::min(exponent.number(), 0x1p62)));
}

Tensor remainder(const Operand& a, const Operand& b) { return any_remainder("remainder", a, b, true); }
Tensor fmod(const Operand& a, const Operand& b) { return any_remainder("fmod", a, b, false); }

Tensor logaddexp(const Tensor& a, const Tensor& b) {
  const DType type = float_type_of(arithmetic_frame("logaddexp", a, b));
  const Tensor x = widen(a);
  const Tensor y = widen(b);
  // Equal infinities have no difference.
  const auto difference = [](const Tensor& p, const Tensor& q) {
    return where(isinf(p) & (p == q), 0, p - q);
  };
  const auto forward = [&] { return std::vector{maximum(x, y) + log1p(exp(-abs(difference(x, y))))}; };
  const auto rule = [difference](const Backward& pass) {
    const Tensor gap = difference(pass.inputs[0], pass.inputs[1]);
    return std::vector{pass.gradients[0] * sigmoid(gap), pass.gradients[0] * sigmoid(-gap)};
  };
  return custom_gradient("logaddexp", {x, y}, Saves::Inputs, forward, rule)[0].to(type);
}

// From the nearer end, so that both ends are exact.
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight) {
  check_float("lerp", start);
  const DType type = arithmetic_frame("lerp", start, end).dtype();
  const Tensor from = widen(start);
  const Tensor to = widen(end);
  const Tensor gap = to - from;
  if (weight.is_number()) {
    const double share = weight.number();
    return (std::abs(share) < 0.5 ? from + share * gap : to - (1 - share) * gap).to(type);
  }
  const Tensor share = widen(weight.tensor());
  return where(abs(share) < 0.5, from + share * gap, to - (1 - share) * gap).to(type);
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  if (mask.dtype() != DType::Bool) fail("masked_fill: the mask is {}, but must be bool", name(mask.dtype()));
  broadcast_shapes("masked_fill", x.shape(), mask.shape());
  if (value.is_number() && is_float(x.dtype())) return where(mask, value, x);
  return where(mask, tensor_from(value, x.dtype(), x.device()), x);
}

Tensor isclose(const Tensor& a, const Tensor& b, double relative, double absolute, bool equal_nan) {
  const NoGrad no_grad;
  const Tensor frame = arithmetic_frame("isclose", a, b);
  const Tensor gap = is_float(frame.dtype()) ? abs(widen(a) - widen(b))
                                             : widen((maximum(a, b) - minimum(a, b)).to(DType::U32));
  const Tensor close = (a == b) | (isfinite(gap) & (gap <= absolute + relative * abs(widen(b))));
  return equal_nan ? close | (isnan(a) & isnan(b)) : close;
}

bool allclose(const Tensor& a, const Tensor& b, double relative, double absolute, bool equal_nan) {
  return all(isclose(a, b, relative, absolute, equal_nan)).item<int32_t>() != 0;
}

bool equal(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && all(a == b).item<int32_t>() != 0;
}

}  // namespace rondo
