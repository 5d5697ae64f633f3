#include "text/trie.h"

#include "base/fail.h"

namespace rondo {

Trie::Trie(const Vocabulary& vocabulary) {
  constexpr size_t kMaxBytes = 12 << 20;  // Keeps a node within 24 bits.
  if (vocabulary.spelled_bytes() > kMaxBytes)
    fail("the vocabulary has {} bytes of text; the limit is {}", vocabulary.spelled_bytes(), kMaxBytes);
  slots_.resize(vocabulary.spelled_bytes() * 5 / 4 + 2);
  for (int32_t token = 0; token < vocabulary.size(); ++token) {
    const std::string_view spelling = vocabulary.spelling(token);
    if (spelling.size() > kMaxTokenBytes)
      fail("token {} has {} bytes; the limit is {}", token, spelling.size(), kMaxTokenBytes);
    Node node = kRoot;
    for (const char byte : spelling) {
      const uint32_t edge = edge_of(node, byte);
      node = probe(edge);
      slots_[node].edge = edge;
    }
    slots_[node].token = token;
  }
}

Trie::Node Trie::find(std::string_view text) const {
  Node node = kRoot;
  for (size_t at = 0; at < text.size() && node != kNoNode; ++at) node = child(node, text[at]);
  return node;
}

}  // namespace rondo
