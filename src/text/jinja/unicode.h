#pragma once

#include <string>
#include <string_view>

// Python counts characters where we store UTF-8. A malformed sequence counts as one character, and is kept.
namespace rondo::jinja {

// Byte offsets of the characters after and before the one at `at`.
size_t next_character(std::string_view text, size_t at);
size_t previous_character(std::string_view text, size_t at);
size_t count_characters(std::string_view text);

inline constexpr char32_t kReplacementCharacter = 0xFFFD;
// kReplacementCharacter if the sequence at `at` is malformed.
char32_t decode(std::string_view text, size_t at);
std::string encode(char32_t character);

// As Python's methods of these names.
bool is_space(char32_t character);
bool is_alpha(char32_t character);
bool is_digit(char32_t character);
bool is_upper(char32_t character);
bool is_lower(char32_t character);
bool is_printable(char32_t character);

// The offset of the first character from `at` that is not a space.
size_t skip_spaces(std::string_view text, size_t at = 0);
// The size of `text` without its trailing spaces.
size_t size_without_spaces(std::string_view text);

}  // namespace rondo::jinja
