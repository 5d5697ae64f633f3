#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "sphere/language/value.h"

// MATLAB's operations on values of either form. A result is constant if its operands are.
namespace rondo::sphere::language {

// The element-wise function of that name, with implicit expansion.
Value elementwise(std::string_view function, const Value& x);
Value elementwise(std::string_view function, const Value& a, const Value& b);

inline Value operator+(const Value& a, const Value& b) { return elementwise("plus", a, b); }
inline Value operator-(const Value& a, const Value& b) { return elementwise("minus", a, b); }
inline Value operator*(const Value& a, const Value& b) { return elementwise("times", a, b); }
inline Value operator/(const Value& a, const Value& b) { return elementwise("rdivide", a, b); }

// x to a positive power, by squaring.
template <typename T, typename Multiply>
T repeated_product(T x, int64_t count, Multiply multiply) {
  std::optional<T> product;
  for (; count > 1; count /= 2) {
    if (count % 2 == 1) product = product ? multiply(*product, x) : x;
    x = multiply(x, x);
  }
  return product ? multiply(*product, x) : x;
}

Value transposed(const Value& x);
// One below the other for dimension 0, and side by side for 1.
Value concatenated(std::span<const Value> parts, int dimension);
Value summed(const Value& x, int dimension);
// Of constants.
bool are_equal(const Value& a, const Value& b);

// The rows (dimension 0) or columns at these places, which count from 0 and lie within x.
Value picked(const Value& x, int dimension, const std::vector<int64_t>& places);
Value sliced(const Value& x, int dimension, int64_t first, int64_t end);

// An empty one is the colon.
using Subscripts = std::vector<std::optional<Value>>;

Value subscripted(const Value& x, const Subscripts& subscripts);
// x(subscripts) = value, which may make x grow.
void assign(Value& x, const Subscripts& subscripts, const Value& value);
// x(subscripts) = []
void erase(Value& x, const Subscripts& subscripts);

}  // namespace rondo::sphere::language
