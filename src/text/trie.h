#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace rondo {

// A vocabulary's tokens by their prefixes.
class Trie {
 public:
  using Node = uint32_t;

  static constexpr Node kRoot = 0;
  static constexpr Node kNoNode = UINT32_MAX;
  // A search from each place in a text reads at most this far.
  static constexpr size_t kMaxTokenBytes = 1024;

  explicit Trie(const Vocabulary& vocabulary);

  // Where `text` leads from the root, or kNoNode.
  Node find(std::string_view text) const;

  // Calls found(token, bytes) for each start of `text` that completes a token from `node`, shortest first.
  template <typename Found>
  void match(Node node, std::string_view text, const Found& found) const {
    for (size_t at = 0; at < text.size() && node != kNoNode; ++at) {
      node = child(node, text[at]);
      if (node != kNoNode && slots_[node].token >= 0) found(slots_[node].token, at + 1);
    }
  }

 private:
  // An open-addressed table of edges. A node is the slot of the edge that leads to it.
  struct Slot {
    uint32_t edge = kNoNode;  // The parent, above the byte.
    int32_t token = -1;
  };

  static uint32_t edge_of(Node parent, char byte) { return parent << 8 | static_cast<unsigned char>(byte); }

  // The slot that holds this edge, or the empty one where it belongs. The root's is never either.
  Node probe(uint32_t edge) const {
    const uint32_t hash = edge * 0x9E3779B1U;
    auto at = static_cast<Node>(1 + (hash * uint64_t{slots_.size() - 1} >> 32));
    while (slots_[at].edge != edge && slots_[at].edge != kNoNode) at = at + 1 < slots_.size() ? at + 1 : 1;
    return at;
  }

  Node child(Node parent, char byte) const {
    const Node node = probe(edge_of(parent, byte));
    return slots_[node].edge == kNoNode ? kNoNode : node;
  }

  std::vector<Slot> slots_;
};

}  // namespace rondo
