#include "text/encodings.h"

#include <algorithm>
#include <charconv>
#include <cstdint>

#include "base/fail.h"

namespace rondo {
namespace {

constexpr std::string_view kBase64Digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

}  // namespace

std::string json_escaped(std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t", kLetters = "\"\\bfnrt";
  std::string escaped;
  for (const char byte : text) {
    if (static_cast<unsigned char>(byte) >= ' ' && byte != '"' && byte != '\\') {
      escaped += byte;
    } else if (const size_t special = kSpecial.find(byte); special != std::string_view::npos) {
      escaped += {'\\', kLetters[special]};
    } else {
      escaped += fmt::format("\\u{:04x}", static_cast<int>(byte));
    }
  }
  return escaped;
}

std::string json_quoted(std::string_view text) { return '"' + json_escaped(text) + '"'; }

std::string encode_base64(std::span<const std::byte> bytes) {
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - start);
    uint32_t group = 0;
    for (size_t i = 0; i < count; ++i) group |= std::to_integer<uint32_t>(bytes[start + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kBase64Digits[(group >> (18 - 6 * i)) % 64] : '=';
  }
  return text;
}

std::string decode_base64(std::string_view text, std::string_view name) {
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const size_t value = kBase64Digits.find(digit);
    if (value == std::string_view::npos) fail("'{}' is not Base64", name);
    bits = bits << 6 | value;
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    const char* digits = text.data() + at + 1;
    unsigned char byte = 0;
    const bool is_escape = text[at] == '%' && at + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[at];
    if (is_escape) at += 2;
  }
  return decoded;
}

}  // namespace rondo
