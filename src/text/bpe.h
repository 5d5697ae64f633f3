#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace rondo {

// Byte-pair encoding of one word. Neighbouring symbols are adjacent in the word, so a pair is looked up by
// the token that it would make. Loading thus costs at most one search per merge, and builds no table of
// pairs.
class Bpe {
 public:
  struct Options {
    // A word that is a token skips merging.
    bool ignore_merges = false;
    // What becomes of a character without a token: its bytes' tokens, or else `unknown`, or else nothing.
    bool byte_fallback = false;
    std::optional<int32_t> unknown;
    // A run of such characters is one `unknown`.
    bool fuse_unknown = false;
  };

  // Memory that one call leaves for the next.
  struct Scratch {
    struct Symbol {
      uint32_t previous, end;  // Offsets in the word; `end` is 0 once merged away.
      int32_t token;
    };
    struct Candidate {
      uint64_t order;  // Rank above offset: the least merges first.
      uint32_t end;
      int32_t token;
    };
    std::vector<Symbol> symbols;  // By offset.
    std::vector<Candidate> heap;
    std::string known;
  };

  Bpe() = default;
  Bpe(Vocabulary vocabulary, Options options);

  // Either list the merges, first applied first...
  void reserve_merges(size_t count);
  void add_merge(std::string_view left, std::string_view right);
  void add_merge(std::string_view left_space_right);
  // ...or let any pair that makes a token merge, highest score first, as SentencePiece does.
  void set_scores(std::span<const float> scores);

  // `word` is spelled as the vocabulary is.
  void encode(std::string_view word, std::vector<int32_t>& tokens, Scratch& scratch) const;

  const Vocabulary& vocabulary() const { return vocabulary_; }
  Vocabulary& vocabulary() { return vocabulary_; }

 private:
  static constexpr int32_t kNone = -1;

  // Indexed by rank. The merges that make one token form a list.
  struct Merge {
    uint32_t left_size;
    int32_t next;
  };

  int32_t find_normal(std::string_view spelling) const;
  std::optional<uint32_t> rank(int32_t token, uint32_t left_size) const;
  std::string_view split_characters(std::string_view word, Scratch& scratch) const;
  void merge(std::string_view word, Scratch& scratch) const;

  Vocabulary vocabulary_;
  Options options_;
  ByteTokens byte_tokens_;
  std::vector<Merge> merges_;
  std::vector<int32_t> first_merge_;   // By token.
  std::vector<uint32_t> score_ranks_;  // By token; empty if merges are listed.
  int32_t last_merged_ = kNone;
};

}  // namespace rondo
