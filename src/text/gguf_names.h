#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rondo {

// GGUF keeps only a name, `tokenizer.ggml.pre`, for all that precedes byte-level BPE. Spare entries are
// empty.
struct GgufFamily {
  std::array<std::string_view, 4> names;
  std::array<std::string_view, 3> patterns;  // Each splits the pieces of the one before.
  bool nfc = false;
  bool ignore_merges = false;
  bool wants_bos = false;  // Unless the file says.
};

// Throws for an unknown name.
const GgufFamily& gguf_family(std::string_view name);

// The same steps, as another format spells them out.
struct GgufSplitting {
  std::vector<std::string> patterns;
  bool nfc = false;
  bool ignore_merges = false;
};

// The name of the family with these patterns, and of several, the nearest in the rest.
std::optional<std::string_view> gguf_name_of(const GgufSplitting& splitting);

}  // namespace rondo
