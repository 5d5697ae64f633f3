#pragma once

#include <cstdint>
#include <string_view>

#include "text/jinja/value.h"

// Python's binary operators. Integers have 64 bits, and overflow is an error.
namespace rondo::jinja {

enum class Operator : uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  Power,
  Concatenate,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  In,
  NotIn,
};

std::string_view spelling(Operator op);
Value apply(Operator op, const Value& left, const Value& right);

bool equal(const Value& left, const Value& right);
bool less(const Value& left, const Value& right);

}  // namespace rondo::jinja
