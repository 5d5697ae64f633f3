#include "text/added_tokens.h"

#include <algorithm>
#include <utility>

#include "text/regex.h"
#include "text/utf8.h"

namespace rondo {
namespace {

// Each is empty at the text's edge.
std::string_view character_at(std::string_view text, size_t at) {
  return at < text.size() ? text.substr(at, utf8::length(text[at])) : "";
}
std::string_view character_before(std::string_view text, size_t end) {
  size_t begin = end;
  while (begin > 0 && utf8::continues(text[--begin])) {
  }
  return text.substr(begin, end - begin);
}

bool is_space(std::string_view character) {
  static const Regex kSpace(R"(\s)");
  return kSpace.find(character).has_value();
}

bool is_word(std::string_view character) {
  static const Regex kWord("[" + std::string(kWordClass) + "]");
  return kWord.find(character).has_value();
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.content.empty(); });
  std::ranges::sort(tokens_, {}, &AddedToken::content);
  for (const AddedToken& token : tokens_) first_bytes_.set(static_cast<unsigned char>(token.content[0]));
}

const AddedToken* AddedTokens::longest_at(const MarkedText& input, size_t begin) const {
  const AddedToken* longest = nullptr;
  auto first = tokens_.begin();  // Those that agree with the text so far, and go on.
  auto last = tokens_.end();
  for (size_t depth = 0; first != last && begin + depth < input.text.size(); ++depth) {
    const auto byte = static_cast<unsigned char>(input.text[begin + depth]);
    const auto byte_of = [&](const AddedToken& token) {
      return static_cast<unsigned char>(token.content[depth]);
    };
    first = std::ranges::lower_bound(first, last, byte, {}, byte_of);
    last = std::ranges::upper_bound(first, last, byte, {}, byte_of);
    for (; first != last && first->content.size() == depth + 1; ++first) {
      if (!first->control || input.trusted(begin, begin + depth + 1)) longest = &*first;
    }
  }
  return longest;
}

std::optional<AddedTokens::Match> AddedTokens::find(const MarkedText& input, size_t from) const {
  const std::string_view text = input.text;
  for (size_t begin = from; begin < text.size(); ++begin) {
    if (!first_bytes_[static_cast<unsigned char>(text[begin])]) continue;
    const AddedToken* token = longest_at(input, begin);
    if (token == nullptr) continue;
    size_t end = begin + token->content.size();
    if (token->single_word && (is_word(character_before(text, begin)) || is_word(character_at(text, end)))) {
      begin = end - 1;
      continue;
    }
    while (token->lstrip && begin > from && is_space(character_before(text, begin))) {
      begin -= character_before(text, begin).size();
    }
    while (token->rstrip && is_space(character_at(text, end))) end += character_at(text, end).size();
    return Match{begin, end, token->id};
  }
  return std::nullopt;
}

}  // namespace rondo
