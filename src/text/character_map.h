#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {

// SentencePiece's precompiled normaliser: short texts, with what replaces each.
class CharacterMap {
 public:
  struct Rule {
    size_t bytes;  // Of the text that it replaces: whole characters.
    std::string_view replacement;
  };
  enum class Choice : uint8_t { Shortest, Longest };

  // The size of a double-array trie in bytes, that trie, and then the replacements, each ended by a zero.
  explicit CharacterMap(std::string_view precompiled);

  // The rule for a start of `text`. Throws if the map is damaged there.
  std::optional<Rule> find(std::string_view text, Choice choice) const;

 private:
  uint32_t unit(size_t index) const;
  std::string_view replacement_at(size_t offset) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace rondo
