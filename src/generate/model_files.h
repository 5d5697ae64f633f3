#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "generate/sampling.h"
#include "models/checkpoint.h"
#include "text/tokenizer.h"

namespace rondo {

// What a model's files hold besides its network.

struct GenerationDefaults {
  Sampling sampling;
  std::vector<int32_t> end_tokens;  // Beyond those that the tokenizer knows.
};

// From generation_config.json and config.json, or from a GGUF file's `general.sampling` keys.
GenerationDefaults read_generation_defaults(const Checkpoint& checkpoint);
// `gguf` is null for a folder.
GenerationDefaults read_generation_defaults(const std::string& path, const io::Gguf* gguf,
                                            int64_t vocabulary);

Tokenizer read_tokenizer(const Checkpoint& checkpoint);
Tokenizer read_tokenizer(const std::string& path, const io::Gguf* gguf);

// The template's source, if there is one.
std::optional<std::string> read_chat_template(const Checkpoint& checkpoint);

}  // namespace rondo
