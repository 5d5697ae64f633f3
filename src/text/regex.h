#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

struct pcre2_real_code_8;

namespace rondo {

// What `tokenizers` means by \w, for use between a pattern's brackets.
constexpr std::string_view kWordClass = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})";

// A Unicode regular expression, as tokenizer.json writes them. Safe to share between threads.
class Regex {
 public:
  struct Match {
    size_t begin, end;
  };

  explicit Regex(std::string_view pattern);
  static Regex literal(std::string_view text);

  // The first non-empty match at or after `from`. `text` must be valid UTF-8: checking it on every call would
  // make splitting quadratic.
  std::optional<Match> find(std::string_view text, size_t from = 0) const;

 private:
  Regex(std::string_view pattern, unsigned options);

  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace rondo
