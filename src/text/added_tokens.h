#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "text/marked_text.h"

namespace rondo {

// A token that is cut out of the text before it is split into words.
struct AddedToken {
  int32_t id = 0;
  std::string content;
  bool control = false;
  bool normalized = false;   // Sought in the normalised text.
  bool lstrip = false;       // Swallows the white space before it.
  bool rstrip = false;       // And after it.
  bool single_word = false;  // Not found inside a word.
};

// Finds added tokens: the leftmost, and of those the longest.
class AddedTokens {
 public:
  struct Match {
    size_t begin, end;
    int32_t id;
  };

  AddedTokens() = default;
  explicit AddedTokens(std::vector<AddedToken> tokens);

  std::optional<Match> find(const MarkedText& input, size_t from) const;

 private:
  const AddedToken* longest_at(const MarkedText& input, size_t begin) const;

  std::vector<AddedToken> tokens_;  // Sorted by content, so those that share a prefix are neighbours.
  std::bitset<256> first_bytes_;
};

}  // namespace rondo
