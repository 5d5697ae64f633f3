#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/trie.h"
#include "text/vocabulary.h"

namespace rondo {

// SentencePiece's unigram model: of all ways to cut a word into tokens, the one whose scores have the largest
// sum.
class Unigram {
 public:
  struct Options {
    // A run of characters without tokens becomes its bytes' tokens, or else one `unknown`.
    int32_t unknown = 0;
    bool byte_fallback = false;
  };

  // Memory that one call leaves for the next.
  struct Scratch {
    struct Path {
      double score = 0;
      int32_t token = 0;   // Its last.
      uint32_t bytes = 0;  // Of that token; zero if no path ends here.
    };
    std::vector<Path> best;  // By the offset at which it ends.
  };

  Unigram(Vocabulary vocabulary, std::vector<double> scores, Options options);

  void encode(std::string_view word, std::vector<int32_t>& tokens, Scratch& scratch) const;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  Vocabulary& vocabulary() { return vocabulary_; }

 private:
  void find_best_paths(std::string_view word, std::vector<Scratch::Path>& best) const;
  void append_unknown_reversed(std::string_view run, std::vector<int32_t>& tokens) const;

  Vocabulary vocabulary_;
  Trie trie_;
  std::vector<double> scores_;
  double unknown_score_ = 0;
  int32_t unknown_;
  ByteTokens byte_tokens_;
};

}  // namespace rondo
