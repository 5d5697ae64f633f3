#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "generate/language_model.h"

namespace rondo {

// llama-perplexity's default. Load the model with this context, or the user's.
constexpr int64_t kPerplexityContext = 512;

struct Perplexity {
  double value = 0;
  int64_t tokens = 0;  // Those that were scored.
  int64_t chunks = 0;
  int64_t total_chunks = 0;
};

// As llama-perplexity measures it. The text is cut into chunks as long as the engine's context, and what is
// left over is dropped. Each chunk is read afresh, with BOS in place of its first token where the model wants
// one, and its second half is scored. `progress` gets the result so far after each chunk.
Perplexity measure_perplexity(LanguageModel& model, std::string_view text,
                              const std::function<void(const Perplexity&)>& progress = {});

}  // namespace rondo
