#pragma once

#include <cstdint>
#include <string_view>

#include "text/jinja/value.h"

// The algorithms behind Python's string methods. Every character keeps its trust.
namespace rondo::jinja {

enum class Side : uint8_t { Left, Right, Both };
// Strips spaces if `characters` is none or undefined.
Text strip(const Text& text, const Value& characters, Side side);

// Splits at runs of spaces if `separator` is none or undefined. A negative `limit` is no limit.
Values split(const Text& text, const Value& separator, int64_t limit);
Values split_from_right(const Text& text, const Value& separator, int64_t limit);
Values split_lines(const Text& text, bool keep_ends);
Text join(const Text& separator, const Values& items);
Text replace(const Text& text, std::string_view old, const Text& replacement, int64_t limit);

// The byte offset of the last `needle`, or npos.
size_t find_last(std::string_view text, std::string_view needle);

enum class Case : uint8_t {
  Lower,
  Upper,
  Capitalized,
  // Python's: a word starts after anything without case.
  Title,
  // Jinja's: a word starts after a space, a hyphen or an opening bracket.
  FilterTitle,
};
// Maps one character to one, but for the German sharp s.
Text change_case(const Text& text, Case wanted);

}  // namespace rondo::jinja
