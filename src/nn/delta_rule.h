#pragma once

#include "rondo/tensor.h"

namespace rondo::nn {

// T consecutive tokens of one sequence, and H heads.
struct DeltaRuleInputs {
  Tensor query, key;  // [T, H, K]. Both are scaled to length 1, and the query then by 1 / sqrt(K).
  Tensor value;       // [T, H, V].
  Tensor log_decay;   // [T, H].
  Tensor strength;    // [T, H].
};

// Linear attention by the gated delta rule. Each token decays its head's matrix S, moves S k toward its value
// by its strength, and gives S q: [T, H, V]. `state` is f32 [H, V, K], and is updated. It counts as zero
// before position 0. A token with a negative position is padding, and leaves it alone.
Tensor gated_delta_rule(const DeltaRuleInputs& inputs, const Tensor& state, const Tensor& positions);

}  // namespace rondo::nn
