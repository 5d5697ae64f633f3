#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {

// All that precedes byte-level BPE.
struct GgufSplitting {
  std::vector<std::string> patterns;  // Each splits the pieces of the one before.
  bool nfc = false;
  bool ignore_merges = false;
};

// The value of `tokenizer.ggml.pre` with these patterns, and of several, the nearest in the rest.
std::optional<std::string_view> gguf_name_of(const GgufSplitting& splitting);

}  // namespace rondo
