#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace rondo {

// Every number but the seed is positive.
struct TrainingOptions {
  int64_t rank = 8;
  std::optional<double> alpha;  // Twice the rank if unset.
  // Endings of modules' names in transformers, such as "q_proj". If empty, every linear layer but the output.
  std::vector<std::string> targets;
  double learning_rate = 2e-4;  // At the first step. It falls in a straight line to zero.
  int64_t epochs = 1;
  std::optional<int64_t> steps;  // In place of `epochs`.
  int64_t batch = 4;
  uint64_t seed = 0;
};

}  // namespace rondo
