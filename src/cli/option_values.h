#pragma once

#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/fail.h"

// Reads the values of options. CLI11's own conversions take "010" for octal, and let "-1" wrap around.
namespace rondo::cli {

// Nothing unless all of `text` is the number.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// The rest throw Error.

// Also as 1e5 or 2.5e3, up to where a double holds every whole number.
template <typename Integer>
Integer parse_integer(std::string_view text, Integer lowest, Integer highest) {
  auto number = parse_number<Integer>(text);
  if (const auto real = parse_number<double>(text);
      real && text.find_first_of("eE") != std::string_view::npos && std::abs(*real) < 0x1p53)
    number = parse_number<Integer>(fmt::format("{:.17g}", *real));
  if (!number || *number < lowest || *number > highest)
    fail("expected a whole number from {} to {}, got '{}'", lowest, highest, text);
  return *number;
}

// "6G" and "6GiB" are powers of 1024, and "6GB" of 1000.
int64_t parse_byte_count(std::string_view text);

}  // namespace rondo::cli
