#include "text/jinja/unicode.h"

#include <utf8proc.h>

#include <array>

#include "text/utf8.h"

namespace rondo::jinja {
namespace {

bool in_categories(char32_t character, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  return category >= first && category <= last;
}

}  // namespace

size_t next_character(std::string_view text, size_t at) {
  ++at;
  while (at < text.size() && utf8::continues(text[at])) ++at;
  return at;
}

size_t previous_character(std::string_view text, size_t at) {
  --at;
  while (at > 0 && utf8::continues(text[at])) --at;
  return at;
}

size_t count_characters(std::string_view text) {
  size_t count = text.empty() ? 0 : 1;
  for (size_t at = 1; at < text.size(); ++at) count += utf8::continues(text[at]) ? 0 : 1;
  return count;
}

char32_t decode(std::string_view text, size_t at) {
  const auto size = static_cast<utf8proc_ssize_t>(next_character(text, at) - at);
  utf8proc_int32_t character = 0;
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data() + at);
  return utf8proc_iterate(bytes, size, &character) == size ? character : kReplacementCharacter;
}

std::string encode(char32_t character) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(character), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

bool is_space(char32_t character) {
  return (character >= '\t' && character <= '\r') || (character >= 0x1C && character <= 0x1F) ||
         character == 0x85 || in_categories(character, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_alpha(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}
bool is_digit(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND);
}
bool is_upper(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU);
}
bool is_lower(char32_t character) {
  return in_categories(character, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL);
}

bool is_printable(char32_t character) {
  return character == ' ' || in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

size_t skip_spaces(std::string_view text, size_t at) {
  while (at < text.size() && is_space(decode(text, at))) at = next_character(text, at);
  return at;
}

size_t size_without_spaces(std::string_view text) {
  size_t end = text.size();
  while (end > 0 && is_space(decode(text, previous_character(text, end))))
    end = previous_character(text, end);
  return end;
}

}  // namespace rondo::jinja
