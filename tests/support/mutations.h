#pragma once

#include <random>
#include <span>
#include <string>
#include <string_view>

namespace rondo {

// `text` after a few random edits: a short stretch is cut, or replaced by one of `insertions` or by a stretch
// from elsewhere.
inline std::string mutated(std::string text, std::span<const std::string_view> insertions,
                           std::mt19937& random) {
  for (size_t edits = 1 + random() % 2; edits > 0; --edits) {
    std::string inserted;
    if (const size_t kind = random() % 4; kind == 1) {
      const size_t from = random() % text.size();
      inserted = text.substr(from, random() % 24);
    } else if (kind > 1) {
      inserted = insertions[random() % insertions.size()];
    }
    const size_t at = random() % text.size();
    text.replace(at, random() % 4, inserted);
  }
  return text;
}

}  // namespace rondo
