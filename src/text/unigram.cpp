#include "text/unigram.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "text/utf8.h"

namespace rondo {

Unigram::Unigram(Vocabulary vocabulary, std::vector<double> scores, Options options)
    : vocabulary_(std::move(vocabulary)),
      trie_(vocabulary_),
      scores_(std::move(scores)),
      unknown_(options.unknown),
      byte_tokens_(options.byte_fallback ? ByteTokens(vocabulary_) : ByteTokens()) {
  constexpr double kUnknownPenalty = 10;
  if (std::ssize(scores_) != vocabulary_.size())
    fail("there are {} scores for {} tokens", scores_.size(), vocabulary_.size());
  for (int32_t token = 0; token < vocabulary_.size(); ++token) {
    if (vocabulary_.kind(token) == TokenKind::Normal)
      unknown_score_ = std::min(unknown_score_, scores_[token]);
  }
  unknown_score_ -= kUnknownPenalty;
}

// Viterbi's algorithm. Of equal paths, the one whose last token is longest wins.
void Unigram::find_best_paths(std::string_view word, std::vector<Scratch::Path>& best) const {
  best.assign(word.size() + 1, {});
  for (size_t at = 0; at < word.size(); at += utf8::length(word[at])) {
    const auto extend = [&](int32_t token, size_t bytes, double score) {
      const Scratch::Path longer = {best[at].score + score, token, static_cast<uint32_t>(bytes)};
      if (best[at + bytes].bytes == 0 || longer.score > best[at + bytes].score) best[at + bytes] = longer;
    };
    const size_t character = utf8::length(word[at]);
    bool has_token = false;
    trie_.match(Trie::kRoot, word.substr(at), [&](int32_t token, size_t bytes) {
      if (vocabulary_.kind(token) != TokenKind::Normal) return;
      extend(token, bytes, scores_[token]);
      has_token |= bytes == character;
    });
    if (!has_token) extend(unknown_, character, unknown_score_);
  }
}

void Unigram::append_unknown_reversed(std::string_view run, std::vector<int32_t>& tokens) const {
  if (!byte_tokens_.cover(run)) return tokens.push_back(unknown_);
  for (auto byte = run.rbegin(); byte != run.rend(); ++byte) tokens.push_back(byte_tokens_[*byte]);
}

void Unigram::encode(std::string_view word, std::vector<int32_t>& tokens, Scratch& scratch) const {
  find_best_paths(word, scratch.best);
  const std::vector<Scratch::Path>& best = scratch.best;
  const auto before = std::ssize(tokens);
  for (size_t end = word.size(), begin = 0; end > 0; end = begin) {
    begin = end - best[end].bytes;
    if (best[end].token != unknown_) {
      tokens.push_back(best[end].token);
      continue;
    }
    while (begin > 0 && best[begin].token == unknown_) begin -= best[begin].bytes;
    append_unknown_reversed(word.substr(begin, end - begin), tokens);
  }
  std::reverse(tokens.begin() + before, tokens.end());
}

}  // namespace rondo
