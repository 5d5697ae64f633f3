#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace rondo::utf8 {

bool is_valid(std::string_view text);
// Throws unless `text` is valid UTF-8. `what` names the text in the message.
void require_valid(std::string_view text, std::string_view what);

// Appends `bytes` to `text`, with U+FFFD for each maximal invalid sequence, as Unicode recommends. If `more`
// may follow, a character that is cut short at the end is left out. Returns the number of bytes taken.
size_t append_lossy(std::string& text, std::string_view bytes, bool more);

// The character at the start of some bytes, or as much of one as is well formed.
struct Sequence {
  size_t size;
  enum { Valid, Invalid, CutShort } state;
  char32_t first = 0, last = 0;  // The character twice, or those that one cut short may become.
};

// `bytes` must not be empty.
Sequence scan(std::string_view bytes);

// With U+FFFD for what is no character.
std::u32string decode(std::string_view bytes);

// Of the character that starts with this byte, in valid text.
constexpr size_t length(char lead) {
  const auto byte = static_cast<unsigned char>(lead);
  if (byte < 0xE0) return byte < 0xC0 ? 1 : 2;
  return byte < 0xF0 ? 3 : 4;
}

// Whether this byte is not the first of its character.
constexpr bool continues(char byte) { return (byte & 0xC0) == 0x80; }

// The characters that begin in these bytes.
int64_t count(std::string_view bytes);

// Without the byte order mark that some editors put first.
constexpr std::string_view without_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace rondo::utf8
