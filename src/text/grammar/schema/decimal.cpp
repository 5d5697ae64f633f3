#include "text/grammar/schema/decimal.h"

#include <algorithm>
#include <cfloat>
#include <charconv>
#include <cmath>

#include "base/fail.h"

namespace rondo::grammar {

Decimal Decimal::parse(std::string_view text) {
  constexpr int kMaxDigits = 400;
  const size_t e = std::min(text.find_first_of("eE"), text.size());
  int16_t exponent = 0;
  bool fits = text.size() <= kMaxDigits;
  if (e < text.size()) {
    const char* first = text.data() + e + (text[e + 1] == '+' ? 2 : 1);
    fits &= std::from_chars(first, text.data() + text.size(), exponent).ec == std::errc();
  }
  if (!fits || std::abs(exponent) > kMaxDigits) {
    fail("the schema's number {:.20} has more than {} digits", text, kMaxDigits);
  }

  const bool negative = text[0] == '-';
  std::string digits(text.substr(negative, e - negative));
  const size_t dot = std::min(digits.find('.'), digits.size());
  digits.erase(dot, 1);
  const std::string zeros(std::abs(exponent) + 1, '0');
  digits = zeros + digits + zeros;
  const size_t point = zeros.size() + dot + exponent;
  const size_t first = std::min(digits.find_first_not_of('0'), point - 1);
  const size_t end = std::max(digits.find_last_not_of('0') + 1, point);
  const Decimal magnitude = {false, digits.substr(first, point - first), digits.substr(point, end - point)};
  return negative ? -magnitude : magnitude;
}

std::string Decimal::text() const {
  return (negative ? "-" : "") + whole + (fraction.empty() ? "" : ".") + fraction;
}

Decimal Decimal::next_double() const {
  const std::string spelling = text();
  // It stays zero if this is too small for a double. JSON's reader refuses what is too large.
  double value = 0;
  std::from_chars(spelling.data(), spelling.data() + spelling.size(), value);
  return parse(fmt::format("{}", std::nextafter(value, DBL_MAX)));
}

std::strong_ordering Decimal::operator<=>(const Decimal& other) const {
  if (negative != other.negative) return other.negative <=> negative;
  if (negative) return -other <=> -*this;
  if (whole.size() != other.whole.size()) return whole.size() <=> other.whole.size();
  return whole != other.whole ? whole <=> other.whole : fraction <=> other.fraction;
}

}  // namespace rondo::grammar
