#include "reference/number.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"

namespace rondo::reference {
namespace {

constexpr double kLargest = std::numeric_limits<float>::max();

// Keeps the low bits of an integer, as `type` reads them.
double wrap(int64_t value, DType type) {
  switch (type) {
    case DType::Bool:
      return static_cast<double>(value & 1);
    case DType::I8:
      return static_cast<int8_t>(value);
    case DType::U8:
      return static_cast<uint8_t>(value);
    case DType::U32:
      return static_cast<uint32_t>(value);
    default:
      return static_cast<int32_t>(value);
  }
}

int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); }

int64_t integer_result(Op op, int64_t a, int64_t b) {
  switch (op) {
    case Op::Neg:
      return -a;
    case Op::Abs:
      return std::abs(a);
    case Op::Not:
      return ~a;
    case Op::Popcount:
      return std::popcount(static_cast<uint32_t>(a));
    case Op::Add:
      return a + b;
    case Op::Sub:
      return a - b;
    case Op::Mul:
      return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
    case Op::Div:
      return b == 0 ? 0 : floor_quotient(a, b);
    case Op::Mod:
      return b == 0 ? 0 : a - b * floor_quotient(a, b);
    case Op::Max:
      return std::max(a, b);
    case Op::Min:
      return std::min(a, b);
    case Op::And:
      return a & b;
    case Op::Or:
      return a | b;
    case Op::Xor:
      return a ^ b;
    case Op::ShiftLeft:
      return a << (b & 31);
    case Op::ShiftRight:
      return a >> (b & 31);
    default:
      fail("operation {} does not take integers", static_cast<int>(op));
  }
}

double real_result(Op op, double a, double b) {
  switch (op) {
    case Op::Neg:
      return -a;
    case Op::Abs:
      return std::abs(a);
    case Op::Exp:
      return std::exp(a);
    case Op::Log:
      return std::log(a);
    case Op::Sqrt:
      return std::sqrt(a);
    case Op::Rsqrt:
      return 1 / std::sqrt(a);
    case Op::Sin:
      return std::sin(a);
    case Op::Cos:
      return std::cos(a);
    case Op::Tanh:
      return std::tanh(a);
    case Op::Erf:
      return std::erf(a);
    case Op::Sigmoid:
      return 1 / (1 + std::exp(-a));
    case Op::Floor:
      return std::floor(a);
    case Op::Round:
      return std::nearbyint(a);
    case Op::Add:
      return a + b;
    case Op::Sub:
      return a - b;
    case Op::Mul:
      return a * b;
    case Op::Div:
      return a / b;
    case Op::Max:
      return std::isnan(a) || std::isnan(b) ? kNan : std::max(a, b);
    case Op::Min:
      return std::isnan(a) || std::isnan(b) ? kNan : std::min(a, b);
    case Op::Pow:
      return std::pow(a, b);
    case Op::Atan2:
      return std::atan2(a, b);
    case Op::Equal:
      return a == b ? 1 : 0;
    case Op::NotEqual:
      return a != b ? 1 : 0;
    case Op::Less:
      return a < b ? 1 : 0;
    case Op::LessEqual:
      return a <= b ? 1 : 0;
    default:
      fail("operation {} does not take floats", static_cast<int>(op));
  }
}

// The error that f32 code may add to a finite `result`. These are Vulkan's bounds, except that sin, cos, tanh
// and erf are held to about a millionth.
double rounding_error(Op op, double a, double b, double result, bool exact_operands) {
  const double ulp = kEpsilon * std::abs(result) + kTiny;
  const auto finite = [](double x) { return std::isfinite(x) ? std::abs(x) : 0; };
  switch (op) {
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
      return exact_operands && static_cast<float>(result) == result &&
                     (result == 0 || std::abs(result) >= kTiny)
                 ? 0
                 : ulp;
    case Op::Div:
      return std::abs(b) > 1 / kTiny ? std::abs(result) : 3 * ulp;  // Its reciprocal is flushed.
    case Op::Sqrt:
    case Op::Rsqrt:
      return 5 * ulp;
    case Op::Exp:
    case Op::Sigmoid:
      return (result < kTiny ? 1 : 6 + 2 * std::min(finite(a), 90.0)) * ulp;
    case Op::Log:
      return 3 * ulp + 4 * kEpsilon;
    case Op::Pow:
      return (result == 0 ? 1 : 6 + 8 * finite(b * std::log(std::abs(a))) + 4 * finite(b)) * ulp;
    case Op::Sin:
    case Op::Cos:
      return (16 + 2 * std::abs(a)) * kEpsilon;
    case Op::Tanh:
    case Op::Erf:
      return 8 * kEpsilon;
    case Op::Atan2:
      return 4096 * ulp;
    default:
      return 0;
  }
}

// Whether the function jumps, turns or has a pole inside the operands' bounds, where their ends do not show
// it.
bool is_unstable(Op op, Number a, Number b) {
  const auto spans_zero = [](Number x) { return x.error > 0 && std::abs(x.value) <= x.error; };
  switch (op) {
    case Op::Div:
      return spans_zero(b);
    case Op::Pow:
      return spans_zero(a) || (a.value < 0 && b.error > 0);
    case Op::Atan2:
      return spans_zero(a) && b.value <= b.error;
    case Op::Equal:
    case Op::NotEqual:
      return spans_zero({a.value - b.value, a.error + b.error});
    default:
      return false;
  }
}

// How far `function` moves when its argument goes to either end of its bound.
template <typename Function>
double spread(Number x, double centre, Function function) {
  double distance = 0;
  for (const double end : {x.value - x.error, x.value + x.error}) {
    const double moved = function(end);
    if (moved == centre || (std::isnan(moved) && std::isnan(centre))) continue;
    if (!std::isfinite(moved - centre)) return kInfinity;
    distance = std::max(distance, std::abs(moved - centre));
  }
  return distance;
}

Number within_f32(Number x) {
  if (!(x.error < kInfinity)) return kAnything;
  if (!std::isfinite(x.value)) return {x.value, 0};
  if (std::abs(x.value) + x.error <= kLargest) return x;
  return std::abs(x.value) - x.error > kLargest ? Number{x.value * kInfinity, 0} : kAnything;
}

Number apply_real(Op op, Number a, Number b) {
  if (is_unstable(op, a, b)) return kAnything;
  const double result = real_result(op, a.value, b.value);
  const bool exact = a.error == 0 && b.error == 0;
  double error = 0;
  if (op == Op::Sin || op == Op::Cos) {
    error = a.error;
  } else if (!exact) {
    for (const double b_end : {b.value - b.error, b.value + b.error}) {
      error = std::max(error, spread(a, result, [&](double a_end) { return real_result(op, a_end, b_end); }));
    }
  }
  if (std::isfinite(result)) error += rounding_error(op, a.value, b.value, result, exact);
  return within_f32({result, error});
}

Number select(Number condition, Number a, Number b) {
  if (condition.error == 0) return condition.value != 0 ? a : b;
  const double error = std::max(a.error, std::abs(a.value - b.value) + b.error);
  return std::isfinite(a.value - b.value) && error < kInfinity ? Number{a.value, error} : kAnything;
}

// To nearest, with ties to even.
double round_to_narrow(double x, DType type) {
  if (!std::isfinite(x) || x == 0) return x;
  const bool half = type == DType::F16;
  const int last_place = std::max(std::ilogb(x), half ? -14 : -126) - (half ? 10 : 7);
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(x, -last_place)), last_place);
  return std::abs(rounded) >= (half ? 0x1p16 : 0x1p128) ? x * kInfinity : rounded;
}

template <typename Function>
Number through(Number x, Function monotone) {
  const double value = monotone(x.value);
  const double error = x.error == 0 ? 0 : spread(x, value, monotone);
  return error < kInfinity ? Number{value, error} : kAnything;
}

}  // namespace

Number apply(Op op, DType type, Number a, Number b, Number c) {
  if (op == Op::Select) return select(a, b, c);
  if (a.error == kInfinity || b.error == kInfinity) return kAnything;
  const bool compares = op == Op::Equal || op == Op::NotEqual || op == Op::Less || op == Op::LessEqual;
  if (type == DType::F32 || compares) return apply_real(op, a, b);
  if (a.error > 0 || b.error > 0) return kAnything;
  const int64_t result = integer_result(op, static_cast<int64_t>(a.value), static_cast<int64_t>(b.value));
  if (type == DType::Bool && op != Op::Not) return {result != 0 ? 1.0 : 0.0};
  return {wrap(result, type)};
}

Number cast(Number x, DType from, DType to) {
  if (x.error == kInfinity) return kAnything;
  if (to == DType::Bool) return apply(Op::NotEqual, from, x, {0});
  if (is_float(to)) {
    // An integer goes through f32, whichever way the device rounds.
    if (!is_float(from) && static_cast<float>(x.value) != x.value) x.error += kEpsilon * std::abs(x.value);
    return to == DType::F32 ? x : through(x, [&](double value) { return round_to_narrow(value, to); });
  }
  if (!is_float(from)) return x.error == 0 ? Number{wrap(static_cast<int64_t>(x.value), to)} : kAnything;
  const Number truncated = through(x, [&](double value) {
    const double whole = std::trunc(value);
    return std::abs(whole) < 0x1p32 && wrap(static_cast<int64_t>(whole), to) == whole ? whole : kNan;
  });
  return std::isnan(truncated.value) ? kAnything : truncated;  // Out of range.
}

Number bitcast(Number x, DType from, DType to) {
  if (x.error > 0 || std::isnan(x.value)) return kAnything;
  const uint32_t bits = from == DType::F32 ? std::bit_cast<uint32_t>(static_cast<float>(x.value))
                                           : static_cast<uint32_t>(static_cast<int64_t>(x.value));
  return {to == DType::F32 ? std::bit_cast<float>(bits) : wrap(bits, to)};
}

Number Sum::with_error(double inherited) const {
  if (!(errors_ < kInfinity)) return kAnything;
  if (!std::isfinite(value_)) return {value_};
  if (magnitude_ > kLargest) return kAnything;  // Some orders overflow.
  return {value_, inherited + summing_error(count_) * magnitude_ +
                      (magnitude_ > 0 ? kTiny * static_cast<double>(count_) : 0)};
}

}  // namespace rondo::reference
