#include "text/spelling.h"

#include <array>
#include <cstdint>

namespace rondo {
namespace {

// Printable Latin-1 bytes stand for themselves. The other 68 take the code points from U+0100, in order.
constexpr auto kCodeOfByte = [] {
  std::array<uint16_t, 256> codes{};
  uint16_t spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    codes[byte] = printable ? byte : spare++;
  }
  return codes;
}();

// -1 where a code point stands for no byte.
constexpr auto kByteOfCode = [] {
  std::array<int16_t, 256 + 68> bytes{};
  bytes.fill(-1);
  for (int16_t byte = 0; byte < 256; ++byte) bytes[kCodeOfByte[byte]] = byte;
  return bytes;
}();

void append_from_byte_level(std::string& bytes, std::string_view spelling) {
  const size_t start = bytes.size();
  for (size_t at = 0; at < spelling.size(); ++at) {
    unsigned code = static_cast<unsigned char>(spelling[at]);
    if (code >= 0x80) {
      const bool two_bytes = (code & 0xE0U) == 0xC0 && at + 1 < spelling.size();
      code = two_bytes ? (code & 0x1FU) << 6 | (spelling[++at] & 0x3FU) : kByteOfCode.size();
    }
    if (code >= kByteOfCode.size() || kByteOfCode[code] < 0) {
      // A token added after training is written as plain text.
      bytes.replace(start, std::string::npos, spelling);
      return;
    }
    bytes += static_cast<char>(kByteOfCode[code]);
  }
}

void append_from_sentencepiece(std::string& bytes, std::string_view spelling) {
  for (size_t at = spelling.find(kMetaspace); at != std::string_view::npos; at = spelling.find(kMetaspace)) {
    bytes += spelling.substr(0, at);
    bytes += ' ';
    spelling.remove_prefix(at + kMetaspace.size());
  }
  bytes += spelling;
}

}  // namespace

void append_byte_level(std::string& spelling, std::string_view bytes) {
  for (const unsigned char byte : bytes) {
    const unsigned code = kCodeOfByte[byte];
    if (code >= 0x80) spelling += static_cast<char>(0xC0U | code >> 6);
    spelling += static_cast<char>(code < 0x80 ? code : 0x80U | (code & 0x3FU));
  }
}

void append_unspelled(std::string& bytes, std::string_view spelling, Spelling scheme) {
  if (scheme == Spelling::ByteLevel) {
    append_from_byte_level(bytes, spelling);
  } else if (scheme == Spelling::SentencePiece) {
    append_from_sentencepiece(bytes, spelling);
  } else if (spelling.starts_with("##")) {
    bytes += spelling.substr(2);
  } else {
    bytes.append(" ").append(spelling);
  }
}

}  // namespace rondo
