#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {

// Many short strings in one allocation.
class StringTable {
 public:
  void reserve(size_t count, size_t bytes) {
    ends_.reserve(count + 1);
    characters_.reserve(bytes);
  }
  void push_back(std::string_view text) {
    characters_ += text;
    ends_.push_back(static_cast<uint32_t>(characters_.size()));
  }
  std::string_view operator[](size_t i) const {
    return {characters_.data() + ends_[i], ends_[i + 1] - ends_[i]};
  }
  size_t bytes() const { return characters_.size(); }

 private:
  std::string characters_;
  std::vector<uint32_t> ends_ = {0};
};

enum class TokenKind : uint8_t {
  Normal,   // The only kind that words are cut into.
  Byte,     // <0xNN>, for characters that have no token.
  Added,    // Stands for its spelling, and is found only by matching that.
  Control,  // As Added, but only in trusted text.
  Unused,   // Padding.
};

// Tokens by id and by spelling. A spelling is what the model's files hold, such as "Ġthe" or "▁the".
class Vocabulary {
 public:
  static constexpr int kIdBits = 22;
  static constexpr int32_t kMaxSize = (1 << kIdBits) - 1;

  Vocabulary() = default;
  // All tokens start as Normal, or as Unused if empty. Of equal spellings, find() gives the first.
  explicit Vocabulary(std::span<const std::string_view> spellings);

  int32_t size() const { return static_cast<int32_t>(kinds_.size()); }
  bool contains(int64_t token) const { return token >= 0 && token < size(); }
  size_t spelled_bytes() const { return spellings_.bytes(); }
  std::string_view spelling(int32_t token) const { return spellings_[token]; }
  TokenKind kind(int32_t token) const { return kinds_[token]; }
  void set_kind(int32_t token, TokenKind kind) { kinds_[token] = kind; }
  std::optional<int32_t> find(std::string_view spelling) const;

 private:
  // The slot that holds this spelling, or the empty one where it belongs.
  size_t probe(std::string_view spelling, size_t hash) const;

  StringTable spellings_;
  std::vector<TokenKind> kinds_;
  // Open addressing. A slot is 0, or id + 1 below some bits of the hash, which spare most comparisons.
  std::vector<uint32_t> slots_ = {0};
};

// SentencePiece's tokens for single bytes, such as <0x0A>.
class ByteTokens {
 public:
  ByteTokens() { tokens_.fill(-1); }
  // Finds them, and sets their kind.
  explicit ByteTokens(Vocabulary& vocabulary);

  // The byte that a token of the kind Byte stands for.
  static char byte_of(std::string_view spelling);

  bool cover(std::string_view text) const {
    return std::ranges::all_of(text, [&](char byte) { return (*this)[byte] >= 0; });
  }
  int32_t operator[](char byte) const { return tokens_[static_cast<unsigned char>(byte)]; }

 private:
  std::array<int32_t, 256> tokens_{};
};

}  // namespace rondo
