#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/text_piece.h"

namespace rondo {

namespace io {
class Gguf;
}
struct TokenizerParts;

// The files that Hugging Face stores beside a model, by their contents. All but the first may be empty.
struct TokenizerFiles {
  std::string_view tokenizer;           // tokenizer.json
  std::string_view config;              // tokenizer_config.json
  std::string_view special_tokens_map;  // special_tokens_map.json
};

// What an encoder reads: one text or two, among their special tokens.
struct FramedTokens {
  std::vector<int32_t> tokens;
  std::vector<int32_t> types;  // For each token, its segment.
};

// Turns text into token ids and back, with BPE, WordPiece or Unigram. Immutable, cheap to copy and safe to
// share between threads. It keeps no reference to what it was loaded from. Text must be valid UTF-8.
class Tokenizer {
 public:
  static Tokenizer from_folder(const std::string& folder);
  static Tokenizer from_json(const TokenizerFiles& files);
  static Tokenizer from_gguf(const io::Gguf& file);

  // Recognises control tokens, and adds none.
  std::vector<int32_t> encode(std::string_view text) const;
  // As encode() of the joined text, except that a control token must lie wholly in trusted pieces.
  std::vector<int32_t> encode(std::span<const TextPiece> pieces) const;
  // As encode(), but a model that wants BOS gets exactly one, whether or not the text begins with it.
  std::vector<int32_t> encode_prompt(std::string_view text) const;
  std::vector<int32_t> encode_prompt(std::span<const TextPiece> pieces) const;

  // Adds the special tokens that an encoder expects around encoded text, such as [CLS] and [SEP].
  FramedTokens frame(std::span<const int32_t> text) const;
  FramedTokens frame(std::span<const int32_t> first, std::span<const int32_t> second) const;

  // The inverse of encode(): control tokens are spelled out. See Detokenizer for streams and continuations.
  std::string decode(std::span<const int32_t> tokens) const;

  // Ids are below this. A model's output may be padded to more; those ids decode to nothing.
  int32_t size() const;
  // What a token adds to the text. It may be part of a character.
  std::string_view bytes(int32_t token) const;
  // The token that the vocabulary spells this way, such as "<|im_end|>" or "▁the".
  std::optional<int32_t> find(std::string_view spelling) const;
  bool is_control(int32_t token) const;

  std::optional<int32_t> bos() const;
  std::optional<int32_t> eos() const;
  bool wants_bos() const;
  // The ids that end a turn, in ascending order: EOS, and markers such as <|im_end|> and <|eot_id|>.
  std::span<const int32_t> end_tokens() const;
  bool ends_turn(int32_t token) const;

 private:
  friend class Detokenizer;
  struct State;

  explicit Tokenizer(TokenizerParts parts);

  std::shared_ptr<const State> state_;
};

struct DetokenizerOptions {
  // The tokens follow other text, as after a raw prompt. Otherwise they begin one, as a reply does, and the
  // space that SentencePiece puts before a text is dropped.
  bool continuation = false;
  // Spell out control tokens instead of leaving them out.
  bool control_tokens = false;
};

// Decodes a stream of tokens. Every piece is valid UTF-8: a character that spans tokens is withheld until it
// is whole, and bytes that form none become U+FFFD.
class Detokenizer {
 public:
  explicit Detokenizer(Tokenizer tokenizer, DetokenizerOptions options = {});

  std::string push(int32_t token);
  // At the end of the stream: U+FFFD if it stopped inside a character.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  bool control_tokens_;
  bool drop_space_;
  std::string pending_;
};

}  // namespace rondo
