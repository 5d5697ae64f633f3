#include "gpu/generator/spelling.h"

#include <algorithm>
#include <cctype>
#include <stdexcept>

#include "base/fail.h"

namespace rondo::gpu {
namespace {

std::string cast(DType from, DType to, const std::string& x) {
  if (to == DType::Bool) return from == DType::Bool ? x : fmt::format("!({} == 0)", x);
  const std::string as_int = fmt::format("int4({})", x);
  switch (to) {
    case DType::F16:
      return fmt::format("round_to_f16(float4({}))", x);
    case DType::BF16:
      return fmt::format("round_to_bf16(float4({}))", x);
    case DType::I8:
      return fmt::format("{} << 24 >> 24", as_int);
    case DType::U8:
      return fmt::format("uint4({} & 0xFF)", as_int);
    default:
      return fmt::format("{}({})", vector_type(to), x);
  }
}

// Those that differ for bool, where sums and products saturate.
std::string_view bool_pattern(Op op) {
  switch (op) {
    case Op::Not:
      return "!{0}";
    case Op::Add:
    case Op::Max:
    case Op::Or:
      return "or({0}, {1})";
    case Op::Mul:
    case Op::Min:
    case Op::And:
      return "and({0}, {1})";
    case Op::Xor:
      return "{0} != {1}";
    case Op::Less:
      return "and(!{0}, {1})";
    case Op::LessEqual:
      return "or(!{0}, {1})";
    default:
      return "";
  }
}

std::string_view pattern(Op op, DType type) {
  if (type == DType::Bool && !bool_pattern(op).empty()) return bool_pattern(op);
  const bool real = type == DType::F32;
  switch (op) {
    case Op::Neg:
      return real ? "-{0}" : "0 - {0}";
    case Op::Abs:
      return type == DType::U32 ? "{0}" : "abs({0})";
    case Op::Exp:
      return "exp({0})";
    case Op::Log:
      return "logarithm({0})";
    case Op::Sqrt:
      return "sqrt({0})";
    case Op::Rsqrt:
      return "rsqrt({0})";
    case Op::Sin:
      return "sine({0})";
    case Op::Cos:
      return "cosine({0})";
    case Op::Tanh:
      return "hyperbolic_tangent({0})";
    case Op::Erf:
      return "error_function({0})";
    case Op::Sigmoid:
      return "sigmoid({0})";
    case Op::Floor:
      return "floor({0})";
    case Op::Round:
      return "round_even({0})";
    case Op::Not:
      return "~{0}";
    case Op::Popcount:
      return type == DType::U32 ? "countbits({0})" : "asint(countbits(asuint({0})))";
    case Op::Add:
      return "{0} + {1}";
    case Op::Sub:
      return "{0} - {1}";
    case Op::Mul:
      return "{0} * {1}";
    case Op::Div:
      return "divide({0}, {1})";
    case Op::Mod:
      return "modulo({0}, {1})";
    case Op::Max:
      return real ? "maximum({0}, {1})" : "max({0}, {1})";
    case Op::Min:
      return real ? "minimum({0}, {1})" : "min({0}, {1})";
    case Op::Pow:
      return "power({0}, {1})";
    case Op::Atan2:
      return "arctangent({0}, {1})";
    case Op::And:
      return "{0} & {1}";
    case Op::Or:
      return "{0} | {1}";
    case Op::Xor:
      return "{0} ^ {1}";
    case Op::ShiftLeft:
      return "{0} << ({1} & 31)";
    case Op::ShiftRight:
      return "{0} >> ({1} & 31)";
    case Op::Equal:
      return "{0} == {1}";
    case Op::NotEqual:
      return "!({0} == {1})";
    case Op::Less:
      return real ? "less({0}, {1})" : "{0} < {1}";
    case Op::LessEqual:
      return real ? "less_equal({0}, {1})" : "{0} <= {1}";
    case Op::Select:
      return "select({0}, {1}, {2})";
    case Op::Cast:
    case Op::Bitcast:
      break;
  }
  throw std::logic_error("an operation has no spelling in Slang");
}

}  // namespace

std::string_view vector_type(DType type) {
  switch (held_type(type)) {
    case DType::F32:
      return "float4";
    case DType::I32:
      return "int4";
    case DType::U32:
      return "uint4";
    default:
      return "bool4";
  }
}

std::string_view element_type(DType type) {
  switch (type) {
    case DType::F16:
      return "F16";
    case DType::BF16:
      return "BF16";
    case DType::I8:
      return "I8";
    case DType::U8:
    case DType::Bool:
      return "U8";
    default:
      return "Word";
  }
}

std::string format_type(DType type) {
  std::string text(name(type));
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::toupper(letter); });
  return text;
}

std::string from_bits(DType type, std::string_view bits) {
  switch (held_type(type)) {
    case DType::F32:
      return fmt::format("asfloat({})", bits);
    case DType::I32:
      return fmt::format("asint({})", bits);
    case DType::U32:
      return std::string(bits);
    default:
      return fmt::format("({} != 0)", bits);
  }
}

std::string to_bits(DType type, std::string_view value) {
  const bool converts = held_type(type) == DType::Bool || held_type(type) == DType::U32;
  return fmt::format("{}({})", converts ? "uint4" : "asuint", value);
}

std::string spell(Op op, DType from, DType to, std::span<const std::string, 3> arguments) {
  if (op == Op::Cast) return cast(held_type(from), to, arguments[0]);
  if (op == Op::Bitcast) return from_bits(to, to_bits(from, arguments[0]));
  return fmt::format(fmt::runtime(pattern(op, held_type(from))), arguments[0], arguments[1], arguments[2]);
}

std::string_view spell(Reduction reduction, DType type) {
  const bool real = held_type(type) == DType::F32;
  const bool is_signed = held_type(type) == DType::I32;
  if (reduction == Reduction::Sum) return real ? "SumFloat" : "SumInt";
  if (real) return reduction == Reduction::Max ? "MaxFloat" : "MinFloat";
  if (is_signed) return reduction == Reduction::Max ? "MaxInt" : "MinInt";
  return reduction == Reduction::Max ? "MaxUint" : "MinUint";
}

}  // namespace rondo::gpu
