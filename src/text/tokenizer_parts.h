#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/framing.h"
#include "text/normalizer.h"
#include "text/pre_tokenizer.h"
#include "text/spelling.h"
#include "text/unigram.h"
#include "text/wordpiece.h"

namespace rondo {

// What a loader reads from a model's files. Text passes through the first five fields in order.
struct TokenizerParts {
  const Vocabulary& vocabulary() const {
    return std::visit([](const auto& kind) -> const Vocabulary& { return kind.vocabulary(); }, model);
  }
  Vocabulary& vocabulary() {
    return std::visit([](auto& kind) -> Vocabulary& { return kind.vocabulary(); }, model);
  }

  std::vector<AddedToken> added_tokens;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  std::variant<Bpe, WordPiece, Unigram> model;
  Framing framing;

  Spelling spelling = Spelling::SentencePiece;
  // Encoding puts a space before the text, which decoding takes away.
  bool strips_leading_space = false;

  std::optional<int32_t> bos;
  std::optional<int32_t> eos;
  bool wants_bos = false;
  std::vector<int32_t> end_tokens;  // Beyond EOS and the well-known markers.
};

}  // namespace rondo
