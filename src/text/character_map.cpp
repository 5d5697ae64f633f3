#include "text/character_map.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "text/utf8.h"

namespace rondo {
namespace {

constexpr size_t kMaxRuleBytes = 256;  // Of either side.

// A unit of the trie is a leaf's value below a set top bit, or else a node: its byte, whether it has a leaf,
// and the mask that leads to its children.
constexpr uint32_t kLeafBit = 1U << 31;
uint32_t label_of(uint32_t unit) { return unit & (kLeafBit | 0xFF); }
bool has_leaf(uint32_t unit) { return (unit & 0x100) != 0; }
uint32_t children_of(uint32_t unit) { return unit >> 10 << ((unit & 0x200) != 0 ? 8 : 0); }

[[noreturn]] void fail_as_damaged_map() { fail("the precompiled normalizer is damaged"); }

}  // namespace

CharacterMap::CharacterMap(std::string_view precompiled) {
  uint32_t trie_bytes = 0;
  if (precompiled.size() < sizeof(trie_bytes)) fail_as_damaged_map();
  std::memcpy(&trie_bytes, precompiled.data(), sizeof(trie_bytes));
  precompiled.remove_prefix(sizeof(trie_bytes));
  if (trie_bytes == 0 || trie_bytes % sizeof(uint32_t) != 0 || trie_bytes > precompiled.size())
    fail_as_damaged_map();
  units_.resize(trie_bytes / sizeof(uint32_t));
  std::memcpy(units_.data(), precompiled.data(), trie_bytes);
  replacements_ = precompiled.substr(trie_bytes);
  utf8::require_valid(replacements_, "the precompiled normalizer");
}

uint32_t CharacterMap::unit(size_t index) const {
  if (index >= units_.size()) fail_as_damaged_map();
  return units_[index];
}

std::string_view CharacterMap::replacement_at(size_t offset) const {
  if (offset >= replacements_.size() || utf8::continues(replacements_[offset])) fail_as_damaged_map();
  const std::string_view rest = std::string_view(replacements_).substr(offset, kMaxRuleBytes);
  const size_t end = rest.find('\0');
  if (end == std::string_view::npos) fail_as_damaged_map();
  return rest.substr(0, end);
}

std::optional<CharacterMap::Rule> CharacterMap::find(std::string_view text, Choice choice) const {
  std::optional<Rule> rule;
  size_t node = children_of(units_[0]);
  for (size_t bytes = 1; bytes <= std::min(text.size(), kMaxRuleBytes); ++bytes) {
    const auto byte = static_cast<unsigned char>(text[bytes - 1]);
    node ^= byte;
    const uint32_t found = unit(node);
    if (byte == 0 || label_of(found) != byte) break;
    node ^= children_of(found);
    if (!has_leaf(found)) continue;
    if (bytes < text.size() && utf8::continues(text[bytes])) fail_as_damaged_map();
    rule = {bytes, replacement_at(unit(node) & ~kLeafBit)};
    if (choice == Choice::Shortest) break;
  }
  return rule;
}

}  // namespace rondo
