#include "text/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.h"
#include "text/jinja/formatting.h"
#include "text/jinja/limits.h"
#include "text/jinja/printing.h"

namespace rondo::jinja {
namespace {

[[noreturn]] void fail_operands(Operator op, const Value& left, const Value& right) {
  left.require_defined();
  right.require_defined();
  fail("cannot apply '{}' to {} and {}", spelling(op), left.type_name(), right.type_name());
}

int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 1;
  bool overflow = false;
  if (op == Operator::Add) {
    overflow = __builtin_add_overflow(a, b, &result);
  } else if (op == Operator::Subtract) {
    overflow = __builtin_sub_overflow(a, b, &result);
  } else if (op == Operator::Multiply) {
    overflow = __builtin_mul_overflow(a, b, &result);
  } else if (op == Operator::Power) {
    for (; b > 0 && !overflow; b /= 2) {
      if (b % 2 == 1) overflow = __builtin_mul_overflow(result, a, &result);
      if (b > 1) overflow |= __builtin_mul_overflow(a, a, &a);
    }
  } else if (b == -1) {  // The smallest integer divided by -1 traps.
    return op == Operator::Modulo ? 0 : integer_arithmetic(Operator::Subtract, 0, a);
  } else {
    const int64_t round_down = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
    return op == Operator::Modulo ? a % b + round_down * b : a / b - round_down;
  }
  if (overflow) fail("the result of '{}' does not fit in 64 bits", spelling(op));
  return result;
}

double real_arithmetic(Operator op, double a, double b) {
  switch (op) {
    case Operator::Add:
      return a + b;
    case Operator::Subtract:
      return a - b;
    case Operator::Multiply:
      return a * b;
    case Operator::Divide:
      return a / b;
    case Operator::Power:
      return std::pow(a, b);
    default:
      break;
  }
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::Modulo ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const bool divides = op == Operator::Divide || op == Operator::FloorDivide || op == Operator::Modulo;
  if (divides && right.as_number() == 0) fail("division by zero");
  const bool fractional = op == Operator::Divide || (op == Operator::Power && right.as_number() < 0);
  if (left.is_integer() && right.is_integer() && !fractional)
    return Value::integer(integer_arithmetic(op, left.as_integer(), right.as_integer()));
  return Value::real(real_arithmetic(op, left.as_number(), right.as_number()));
}

Value concatenate(const Value& left, const Value& right, Value::Kind kind) {
  Text text;
  print(left, text);
  print(right, text);
  return Value(std::move(text), kind);
}

Value add(const Value& left, const Value& right) {
  if (left.is_string() && right.is_string()) {
    if (left.kind() == Value::Kind::Markup || right.kind() == Value::Kind::Markup)
      return concatenate(escape_html(left), escape_html(right), Value::Kind::Markup);
    return concatenate(left, right, Value::Kind::String);
  }
  if (!left.is_list() || left.kind() != right.kind()) fail_operands(Operator::Add, left, right);
  Values items = left.items();
  items.insert(items.end(), right.items().begin(), right.items().end());
  return Value(std::move(items), left.kind());
}

Value repeat(const Value& sequence, int64_t count) {
  if (sequence.length() == 0) return sequence;
  if (sequence.is_string()) {
    Text text;
    for (int64_t i = 0; i < count; ++i) text.append(sequence.text());
    return Value(std::move(text), sequence.kind());
  }
  Values items;
  for (int64_t i = 0; i < count; ++i) {
    charge(sequence.length());
    items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  }
  return Value(std::move(items), sequence.kind());
}

bool contains(const Value& container, const Value& item) {
  if (container.is_string()) return find_bytes(container.bytes(), item.bytes()) != std::string_view::npos;
  if (container.is_dict()) return container.find(item) != nullptr;
  const Value list = container.iterate();
  return std::any_of(list.items().begin(), list.items().end(),
                     [&](const Value& other) { return equal(item, other); });
}

}  // namespace

std::string_view spelling(Operator op) {
  static constexpr std::array<std::string_view, 16> kSpellings = {
      "+", "-", "*", "/", "//", "%", "**", "~", "==", "!=", "<", "<=", ">", ">=", "in", "not in"};
  return kSpellings.at(static_cast<size_t>(op));
}

Value apply(Operator op, const Value& left, const Value& right) {
  switch (op) {
    case Operator::Concatenate:
      return concatenate(left, right, Value::Kind::String);
    case Operator::Equal:
      return Value::boolean(equal(left, right));
    case Operator::NotEqual:
      return Value::boolean(!equal(left, right));
    case Operator::Less:
      return Value::boolean(less(left, right));
    case Operator::LessEqual:
      return Value::boolean(less(left, right) || equal(left, right));
    case Operator::Greater:
      return apply(Operator::Less, right, left);
    case Operator::GreaterEqual:
      return apply(Operator::LessEqual, right, left);
    case Operator::In:
      return Value::boolean(contains(right, left));
    case Operator::NotIn:
      return Value::boolean(!contains(right, left));
    default:
      break;
  }
  if (left.is_number() && right.is_number()) return arithmetic(op, left, right);
  if (op == Operator::Add) return add(left, right);
  if (op == Operator::Modulo && left.is_string()) return Value(format_percent(left.text(), right));
  if (op == Operator::Multiply) {
    if ((left.is_string() || left.is_list()) && right.is_integer()) return repeat(left, right.as_integer());
    if ((right.is_string() || right.is_list()) && left.is_integer()) return repeat(right, left.as_integer());
  }
  fail_operands(op, left, right);
}

bool equal(const Value& left, const Value& right) {
  charge(1);
  if (left.is_integer() && right.is_integer()) return left.as_integer() == right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_number() == right.as_number();
  if (left.is_string() && right.is_string()) {
    if (left.text().size() == right.text().size()) charge(left.text().size() / kBytesPerStep);
    return left.bytes() == right.bytes();
  }
  if (left.kind() != right.kind()) return false;
  if (left.is_dict()) {
    return left.length() == right.length() &&
           std::all_of(left.entries().begin(), left.entries().end(), [&](const auto& entry) {
             const Value* other = right.find(entry.first);
             return other != nullptr && equal(entry.second, *other);
           });
  }
  if (left.is_list())
    return std::equal(left.items().begin(), left.items().end(), right.items().begin(), right.items().end(),
                      equal);
  if (left.kind() == Value::Kind::Generator) return &left.items() == &right.items();
  return left.object() == right.object();
}

bool less(const Value& left, const Value& right) {
  charge(1);
  if (left.is_integer() && right.is_integer()) return left.as_integer() < right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_number() < right.as_number();
  if (left.is_string() && right.is_string()) {
    charge(std::min(left.text().size(), right.text().size()) / kBytesPerStep);
    return left.bytes() < right.bytes();  // UTF-8 sorts as its characters do.
  }
  if (!left.is_list() || left.kind() != right.kind()) fail_operands(Operator::Less, left, right);
  const Values& a = left.items();
  const Values& b = right.items();
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end(), equal);
  return in_b != b.end() && (in_a == a.end() || less(*in_a, *in_b));
}

}  // namespace rondo::jinja
