#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/trie.h"
#include "text/vocabulary.h"

namespace rondo {

// BERT's encoding of one word: the longest token that fits, again and again.
class WordPiece {
 public:
  struct Options {
    // Stands for a whole word that is too long, or of which any part has no token.
    int32_t unknown = 0;
    int64_t max_characters = 100;
    // What marks the tokens that begin a word, and those that continue one.
    std::string_view first_prefix, later_prefix;
  };
  struct Scratch {};

  WordPiece(Vocabulary vocabulary, const Options& options);

  void encode(std::string_view word, std::vector<int32_t>& tokens, Scratch& scratch) const;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  Vocabulary& vocabulary() { return vocabulary_; }

 private:
  // False if some part of the word has no token.
  bool append_pieces(std::string_view word, std::vector<int32_t>& tokens) const;

  Vocabulary vocabulary_;
  Trie trie_;
  Trie::Node first_, later_;
  int32_t unknown_;
  int64_t max_characters_;
};

}  // namespace rondo
