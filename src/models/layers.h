#pragma once

#include "rondo/ops.h"

// Layers over weights that were loaded for inference, in any format.
namespace rondo {

// x [..., inputs] -> [..., outputs].
struct Linear {
  Tensor weight;  // [outputs, inputs].
  Tensor bias;    // [outputs], or undefined.

  Tensor operator()(const Tensor& x) const { return linear(x, weight, bias); }
};

// Integer ids [...] -> f32 [..., width].
struct Embedding {
  Tensor weight;  // [count, width].

  Tensor operator()(const Tensor& ids) const { return index_select(weight, 0, ids).to(DType::F32); }
};

struct RmsNorm {
  Tensor weight;  // As wide as the last axis.
  float epsilon = 1e-6F;

  Tensor operator()(const Tensor& x) const { return rms_norm(x, weight, epsilon); }
};

}  // namespace rondo
