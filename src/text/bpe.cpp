#include "text/bpe.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/fail.h"
#include "text/utf8.h"

namespace rondo {

Bpe::Bpe(Vocabulary vocabulary, Options options)
    : vocabulary_(std::move(vocabulary)), options_(options), first_merge_(vocabulary_.size(), kNone) {
  if (options_.byte_fallback) byte_tokens_ = ByteTokens(vocabulary_);
}

void Bpe::reserve_merges(size_t count) { merges_.reserve(count); }

void Bpe::add_merge(std::string_view left, std::string_view right) {
  const auto makes = [&](int32_t token) {
    if (!vocabulary_.contains(token)) return false;
    const std::string_view spelling = vocabulary_.spelling(token);
    return spelling.size() == left.size() + right.size() && spelling.starts_with(left) &&
           spelling.ends_with(right);
  };
  // Training numbers tokens as it merges them, so a search is rarely needed.
  if (makes(last_merged_ + 1)) {
    ++last_merged_;
  } else if (!makes(last_merged_)) {
    const std::optional<int32_t> token = vocabulary_.find(std::string(left).append(right));
    if (!token) fail("the merge of '{}' and '{}' makes a token that is not in the vocabulary", left, right);
    last_merged_ = *token;
  }
  const auto rank = static_cast<int32_t>(merges_.size());
  merges_.push_back({static_cast<uint32_t>(left.size()), std::exchange(first_merge_[last_merged_], rank)});
}

void Bpe::add_merge(std::string_view left_space_right) {
  const size_t space = left_space_right.find(' ', 1);
  if (space == std::string_view::npos)
    fail("the merge '{}' is not two tokens with a space between", left_space_right);
  add_merge(left_space_right.substr(0, space), left_space_right.substr(space + 1));
}

void Bpe::set_scores(std::span<const float> scores) {
  if (std::cmp_not_equal(scores.size(), vocabulary_.size())) {
    fail("there are {} scores for {} tokens", scores.size(), vocabulary_.size());
  }
  score_ranks_.reserve(scores.size());
  for (const float score : scores) {
    // Read as an integer, a negative float grows as it falls. Adding zero turns -0 into 0.
    const auto bits = std::bit_cast<uint32_t>(score + 0.0F);
    score_ranks_.push_back(bits >> 31 != 0 ? bits : 0x7FFFFFFFU - bits);
  }
}

int32_t Bpe::find_normal(std::string_view spelling) const {
  const std::optional<int32_t> token = vocabulary_.find(spelling);
  return token && vocabulary_.kind(*token) == TokenKind::Normal ? *token : kNone;
}

std::optional<uint32_t> Bpe::rank(int32_t token, uint32_t left_size) const {
  if (!score_ranks_.empty()) return score_ranks_[token];
  for (int32_t merge = first_merge_[token]; merge != kNone; merge = merges_[merge].next) {
    if (merges_[merge].left_size == left_size) return merge;
  }
  return std::nullopt;
}

// Makes a symbol of each character. Returns the word without the characters that become nothing.
std::string_view Bpe::split_characters(std::string_view word, Scratch& scratch) const {
  if (scratch.symbols.size() < word.size()) scratch.symbols.resize(word.size());
  scratch.known.clear();
  uint32_t previous = 0;
  while (!word.empty()) {
    const std::string_view character = word.substr(0, utf8::length(word[0]));
    word.remove_prefix(character.size());
    const int32_t token = find_normal(character);
    if (token == kNone && !options_.unknown && !byte_tokens_.cover(character)) continue;
    const auto start = static_cast<uint32_t>(scratch.known.size());
    scratch.known += character;
    scratch.symbols[start] = {std::exchange(previous, start), static_cast<uint32_t>(scratch.known.size()),
                              token};
  }
  return scratch.known;
}

void Bpe::merge(std::string_view word, Scratch& scratch) const {
  auto& symbols = scratch.symbols;
  auto& heap = scratch.heap;
  const auto later = [](const auto& a, const auto& b) { return a.order > b.order; };
  const auto consider = [&](uint32_t left) {
    const uint32_t right = symbols[left].end;
    if (right == word.size()) return;
    const uint32_t end = symbols[right].end;
    const int32_t token = find_normal(word.substr(left, end - left));
    if (token == kNone) return;
    if (const std::optional<uint32_t> found = rank(token, right - left)) {
      heap.push_back({uint64_t{*found} << 32 | left, end, token});
      std::push_heap(heap.begin(), heap.end(), later);
    }
  };

  for (uint32_t at = 0; at < word.size(); at = symbols[at].end) consider(at);
  while (!heap.empty()) {
    std::pop_heap(heap.begin(), heap.end(), later);
    const Scratch::Candidate best = heap.back();
    heap.pop_back();
    const auto left = static_cast<uint32_t>(best.order);
    const uint32_t right = symbols[left].end;
    // Symbols only grow, so a pair that still ends where it did is unchanged.
    if (right == 0 || right == word.size() || symbols[right].end != best.end) continue;
    symbols[right].end = 0;
    symbols[left].end = best.end;
    symbols[left].token = best.token;
    if (best.end < word.size()) symbols[best.end].previous = left;
    if (left > 0) consider(symbols[left].previous);
    consider(left);
  }
}

void Bpe::encode(std::string_view word, std::vector<int32_t>& tokens, Scratch& scratch) const {
  if (word.size() > UINT32_MAX) fail("a word of {} bytes is too long to tokenize", word.size());
  if (const int32_t whole = options_.ignore_merges ? find_normal(word) : kNone; whole != kNone) {
    tokens.push_back(whole);
    return;
  }
  word = split_characters(word, scratch);
  merge(word, scratch);

  bool after_unknown = false;
  for (uint32_t at = 0; at < word.size(); at = scratch.symbols[at].end) {
    const Scratch::Symbol& symbol = scratch.symbols[at];
    const std::string_view text = word.substr(at, symbol.end - at);
    const bool fuses = std::exchange(after_unknown, false) && options_.fuse_unknown;
    if (symbol.token != kNone) {
      tokens.push_back(symbol.token);
    } else if (byte_tokens_.cover(text)) {
      for (const char byte : text) tokens.push_back(byte_tokens_[byte]);
    } else if (options_.unknown) {
      if (!fuses) tokens.push_back(*options_.unknown);
      after_unknown = true;
    }
  }
}

}  // namespace rondo
