#pragma once

#include <fmt/core.h>

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "text/encodings.h"
#include "text/grammar/grammar.h"
#include "text/spelling.h"

namespace rondo::test {

inline bool has_token(std::span<const uint32_t> mask, int32_t token) {
  return mask.empty() || (mask[token / 32] >> token % 32 & 1) != 0;
}

// Ids below 256 are bytes. Then come an end token, two control tokens, an added one, `words`, and padding.
class SmallVocabulary {
 public:
  static constexpr int32_t kEnd = 256, kCall = 257, kOtherControl = 258, kThink = 259, kFirstWord = 260;

  explicit SmallVocabulary(const std::vector<std::string>& words)
      : tokenizer(make_tokenizer(words)), size(tokenizer.size() + 3), compiler(tokenizer, size, {kEnd}) {}

  int32_t id(std::string_view bytes) const {
    int32_t token = 0;
    while (token < size && tokenizer.bytes(token) != bytes) ++token;
    return token;
  }

  // Byte by byte, to the end.
  static bool matches(TokenConstraint& constraint, std::string_view text) {
    for (const unsigned char byte : text) {
      if (!constraint.allows(byte)) return false;
      constraint.accept(byte);
    }
    return constraint.allows(kEnd);
  }

  bool matches(std::string_view gbnf, std::string_view text) {
    return matches(*compiler.constrain(gbnf), text);
  }

  // A random answer that leans towards closing what it has opened. Nothing if it is not done in time.
  std::optional<std::string> sample(TokenConstraint& constraint, std::mt19937& random, int max_tokens) const {
    static constexpr int32_t kCloses[] = {kEnd, '"', ']', '}', ',', '@', '.'};
    std::string text;
    std::vector<int32_t> choices;
    for (int count = 0; count < max_tokens; ++count) {
      const std::span<const uint32_t> mask = constraint.allowed();
      int32_t token = kCloses[random() % std::size(kCloses)];
      if (!has_token(mask, token) || random() % 3 == 0) {
        choices.clear();
        for (token = 0; token < size; ++token) {
          if (has_token(mask, token)) choices.push_back(token);
        }
        token = choices[random() % choices.size()];
      }
      if (token == kEnd) return text;
      constraint.accept(token);
      text += tokenizer.bytes(token);
    }
    return std::nullopt;
  }

  Tokenizer tokenizer;
  int32_t size;
  GrammarCompiler compiler;

 private:
  static Tokenizer make_tokenizer(const std::vector<std::string>& words) {
    std::string entries;
    const auto add = [&](std::string_view bytes, size_t token) {
      std::string spelling;
      append_byte_level(spelling, bytes);
      entries += fmt::format("{}{}: {}", entries.empty() ? "" : ", ", json_quoted(spelling), token);
    };
    for (int byte = 0; byte < 256; ++byte) add(std::string(1, static_cast<char>(byte)), byte);
    for (size_t i = 0; i < words.size(); ++i) add(words[i], kFirstWord + i);
    const std::string json = R"({"added_tokens": [{"id": 256, "content": "</s>", "special": true},
        {"id": 257, "content": "<call>", "special": true}, {"id": 258, "content": "<s>", "special": true},
        {"id": 259, "content": "<think>"}], "pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"},
        "model": {"type": "BPE", "merges": [], "vocab": {)" +
                             entries + "}}}";
    return Tokenizer::from_json({json});
  }
};

inline std::vector<std::string> json_words() {
  return {"{\"", "\":",  "\": \"", "\",",  "\"}", "\"]",  "},", "}}", "],",    "[]",
          ", ",  "\n  ", "true",   "null", "ab",  "name", "00", "12", "99",    "0.",
          "e-",  "\\n",  "\\\"",   "\\u",  "d8",  "é",    "€",  "😀",  "a\xE2", "\x82\xAC\""};
}

}  // namespace rondo::test
