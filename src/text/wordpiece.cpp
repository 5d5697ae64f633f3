#include "text/wordpiece.h"

#include <utility>

#include "text/utf8.h"

namespace rondo {

WordPiece::WordPiece(Vocabulary vocabulary, const Options& options)
    : vocabulary_(std::move(vocabulary)),
      trie_(vocabulary_),
      first_(trie_.find(options.first_prefix)),
      later_(trie_.find(options.later_prefix)),
      unknown_(options.unknown),
      max_characters_(options.max_characters) {}

bool WordPiece::append_pieces(std::string_view word, std::vector<int32_t>& tokens) const {
  for (Trie::Node prefix = first_; !word.empty(); prefix = later_) {
    int32_t longest = 0;
    size_t longest_bytes = 0;
    trie_.match(prefix, word, [&](int32_t token, size_t bytes) {
      if (vocabulary_.kind(token) != TokenKind::Normal) return;
      longest = token;
      longest_bytes = bytes;
    });
    if (longest_bytes == 0) return false;
    tokens.push_back(longest);
    word.remove_prefix(longest_bytes);
  }
  return true;
}

void WordPiece::encode(std::string_view word, std::vector<int32_t>& tokens, Scratch& /*scratch*/) const {
  const size_t before = tokens.size();
  if (utf8::count(word) <= max_characters_ && append_pieces(word, tokens)) return;
  tokens.resize(before);
  tokens.push_back(unknown_);
}

}  // namespace rondo
