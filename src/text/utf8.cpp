#include "text/utf8.h"

#include <algorithm>

#include "base/fail.h"

namespace rondo::utf8 {
namespace {

// Of the longest start of `text` that is valid.
size_t valid_size(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    const Sequence next = scan(text.substr(at));
    if (next.state != Sequence::Valid) break;
    at += next.size;
  }
  return at;
}

}  // namespace

// Unicode, table 3-7.
Sequence scan(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {1, Sequence::Valid, lead, lead};
  if (lead < 0xC2 || lead > 0xF4) return {1, Sequence::Invalid};
  int low = 0x80;
  int high = 0xBF;
  if (lead == 0xE0) low = 0xA0;
  if (lead == 0xF0) low = 0x90;
  if (lead == 0xED) high = 0x9F;
  if (lead == 0xF4) high = 0x8F;
  const size_t size = length(bytes[0]);
  char32_t value = lead & (0x7F >> size);
  for (size_t i = 1; i < size; ++i, low = 0x80, high = 0xBF) {
    if (i == bytes.size()) {
      const size_t open_bits = 6 * (size - i - 1);
      return {i, Sequence::CutShort, (value << 6 | (low & 0x3F)) << open_bits,
              (((value << 6 | (high & 0x3F)) + 1) << open_bits) - 1};
    }
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {i, Sequence::Invalid};
    value = value << 6 | (byte & 0x3F);
  }
  return {size, Sequence::Valid, value, value};
}

std::u32string decode(std::string_view bytes) {
  std::u32string characters;
  while (!bytes.empty()) {
    const Sequence next = scan(bytes);
    characters += next.state == Sequence::Valid ? next.first : U'\uFFFD';
    bytes.remove_prefix(next.size);
  }
  return characters;
}

int64_t count(std::string_view bytes) { return std::ssize(bytes) - std::ranges::count_if(bytes, continues); }

bool is_valid(std::string_view text) { return valid_size(text) == text.size(); }

void require_valid(std::string_view text, std::string_view what) {
  if (const size_t at = valid_size(text); at < text.size())
    fail("{} is not valid UTF-8: byte 0x{:02X} at offset {}", what, static_cast<unsigned char>(text[at]), at);
}

size_t append_lossy(std::string& text, std::string_view bytes, bool more) {
  size_t at = 0;
  while (at < bytes.size()) {
    const Sequence next = scan(bytes.substr(at));
    if (next.state == Sequence::CutShort && more) break;
    text += next.state == Sequence::Valid ? bytes.substr(at, next.size) : "\uFFFD";
    at += next.size;
  }
  return at;
}

}  // namespace rondo::utf8
