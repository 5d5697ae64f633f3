#pragma once

#include "rondo/ops.h"

// Layers over weights that were loaded for inference, in any format.
namespace rondo {

// x [..., inputs] -> [..., outputs].
struct Linear {
  Tensor weight;  // [outputs, inputs].
  Tensor bias;    // [outputs], or undefined.
  Tensor scale;   // [1], which multiplies the product, or undefined.

  Tensor operator()(const Tensor& x) const {
    if (!scale.defined()) return linear(x, weight, bias);
    const Tensor y = linear(x, weight) * scale;
    return bias.defined() ? y + bias : y;
  }

  // The layer that gives only some of the outputs.
  Linear outputs(int64_t first, int64_t count) const {
    const auto part = [&](const Tensor& all) {
      return all.defined() ? all.slice(0, first, first + count) : all;
    };
    return {part(weight), part(bias), scale};
  }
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

struct LayerNorm {
  Tensor weight, bias;  // As wide as the last axis.
  float epsilon = 1e-5F;

  Tensor operator()(const Tensor& x) const { return layer_norm(x, weight, bias, epsilon); }
};

}  // namespace rondo
