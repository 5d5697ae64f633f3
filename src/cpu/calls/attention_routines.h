#pragma once

#include <cstdint>

#include "cpu/routines.h"

namespace rondo::cpu {

// How a strip of products becomes scores. It has a row for each of `keys` keys, and a query in each column.
struct ScoreStrip {
  int64_t keys = 0;
  float scale = 1;
  const float* bias = nullptr;      // A strip like the products, if there is one.
  int32_t lowest = 0, highest = 0;  // Of row - column, where the key is seen.

  const uint32_t* row_seeds = nullptr;  // For each column, with dropout.
  uint32_t first_key = 0;
  uint32_t drop_below = 0;
  float kept_factor = 1;
};

// For each query: the two terms of its log-sum-exp, and the product of its output with that one's gradient.
struct QueryTerms {
  const float* largest = nullptr;
  const float* log_total = nullptr;
  const float* along_output = nullptr;
};

struct DenseAttentionRoutines {
  // Turns products into weights, less dropout, and updates `softmax`, whose output is a strip of `width`
  // rows.
  void (*weigh)(const ScoreStrip& strip, float* products, Softmax softmax, int64_t width);
  // Turns products into weights, after dropout, and the gradients of those into the gradients of the
  // products.
  void (*differentiate)(const ScoreStrip& strip, QueryTerms terms, float* products, float* gradients);
};

}  // namespace rondo::cpu
