#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "models/checkpoint.h"

namespace rondo {

struct TrainingExample {
  std::vector<int32_t> tokens;
  std::vector<bool> scored;  // Whether the loss counts each token. Never the first, but at least one.
};

// Reads JSON lines of "messages", of "prompt" and "completion", or of "text", with the model's tokenizer and
// chat template. Throws, with its number, for a line that is bad or has more than `context` tokens.
std::vector<TrainingExample> read_training_data(const std::string& path, const Checkpoint& model,
                                                int64_t context);

}  // namespace rondo
