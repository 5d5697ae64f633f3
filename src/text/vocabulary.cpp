#include "text/vocabulary.h"

#include <bit>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace rondo {
namespace {

constexpr uint32_t kIdMask = Vocabulary::kMaxSize;

size_t hash_of(std::string_view spelling) { return std::hash<std::string_view>()(spelling); }
uint32_t tag_of(uint64_t hash) { return static_cast<uint32_t>(hash >> 32) & ~kIdMask; }

}  // namespace

Vocabulary::Vocabulary(std::span<const std::string_view> spellings) {
  if (spellings.empty()) fail("the vocabulary is empty");
  if (spellings.size() > kMaxSize)
    fail("the vocabulary has {} tokens; the limit is {}", spellings.size(), kMaxSize);
  size_t bytes = 0;
  for (const std::string_view spelling : spellings) bytes += spelling.size();
  if (bytes > kGiB) fail("the vocabulary has {} bytes of text; the limit is {}", bytes, kGiB);

  spellings_.reserve(spellings.size(), bytes);
  kinds_.assign(spellings.size(), TokenKind::Normal);
  slots_.assign(std::bit_ceil(spellings.size() * 3 / 2 + 1), 0);
  for (uint32_t token = 0; token < spellings.size(); ++token) {
    spellings_.push_back(spellings[token]);
    if (spellings[token].empty()) {
      kinds_[token] = TokenKind::Unused;
      continue;
    }
    const size_t hash = hash_of(spellings[token]);
    uint32_t& slot = slots_[probe(spellings[token], hash)];
    if (slot == 0) slot = tag_of(hash) | (token + 1);
  }
}

std::optional<int32_t> Vocabulary::find(std::string_view spelling) const {
  const uint32_t slot = slots_[probe(spelling, hash_of(spelling))];
  if (slot == 0) return std::nullopt;
  return static_cast<int32_t>(slot & kIdMask) - 1;
}

size_t Vocabulary::probe(std::string_view spelling, size_t hash) const {
  const size_t mask = slots_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const uint32_t slot = slots_[at];
    if (slot == 0 || ((slot & ~kIdMask) == tag_of(hash) && spellings_[(slot & kIdMask) - 1] == spelling))
      return at;
  }
}

ByteTokens::ByteTokens(Vocabulary& vocabulary) {
  for (int byte = 0; byte < 256; ++byte) {
    tokens_[byte] = vocabulary.find(fmt::format("<0x{:02X}>", byte)).value_or(-1);
    if (tokens_[byte] >= 0) vocabulary.set_kind(tokens_[byte], TokenKind::Byte);
  }
}

char ByteTokens::byte_of(std::string_view spelling) {
  return static_cast<char>(std::stoi(std::string(spelling.substr(3, 2)), nullptr, 16));
}

}  // namespace rondo
