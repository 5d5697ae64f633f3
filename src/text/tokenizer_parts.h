#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "text/added_tokens.h"
#include "text/bpe.h"
#include "text/normalizer.h"
#include "text/pre_tokenizer.h"
#include "text/spelling.h"

namespace rondo {

// What a loader reads from a model's files. Text passes through the first four in order.
struct TokenizerParts {
  std::vector<AddedToken> added_tokens;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  Bpe model;

  Spelling spelling = Spelling::SentencePiece;
  // Encoding puts a space before the text, which decoding takes away.
  bool strips_leading_space = false;

  std::optional<int32_t> bos;
  std::optional<int32_t> eos;
  bool wants_bos = false;
  std::vector<int32_t> end_tokens;  // Beyond EOS and the well-known markers.
};

}  // namespace rondo
