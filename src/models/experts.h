#pragma once

#include <functional>

#include "models/decoder.h"

namespace rondo {

struct Routing {
  Tensor experts, weights;  // [T, K]
  // [T, 1], or undefined. It divides the weighted sum rather than the weights, so that the experts need not
  // wait for a reduction.
  Tensor divisor = {};
};

// The K largest logits [T, experts], weighed by a softmax: over those alone if `normalized`, else over all.
Routing route_by_softmax(const Tensor& logits, int64_t used, bool normalized);

// Gated MLPs of which each token uses a few. Only their matrices are read.
struct Experts {
  MatrixStack gate, up, down;
  Tensor gate_bias, up_bias, down_bias;  // [experts, outputs], or undefined.
  std::function<Tensor(const Tensor& gate, const Tensor& up)> activate;

  // [T, D] -> [T, D].
  Tensor operator()(const Tensor& x, const Routing& routing) const;
};

// With SwiGLU.
Experts read_experts(const LayerReader& layer, bool bias = false);
// [T, D] -> [T, experts]. It stays f32, since a small error changes the choice.
Linear read_router(const LayerReader& layer, bool bias = false);

}  // namespace rondo
