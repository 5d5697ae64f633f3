#pragma once

#include <vector>

#include "graph/calls/attention.h"
#include "rondo/tensor.h"

// The two ways to compute attention, once its arguments have been checked.
namespace rondo {

// As graph::Attention has them, but not padded. A mask, a bias or a seed may be undefined.
struct AttentionOperands {
  Tensor query, key, value;
  Tensor bias, mask;  // Each of their four axes is that of the scores, or 1.
  Tensor seed;
};

// The results of the two families, in the query's type. Neither records a gradient.
std::vector<Tensor> fused_attention(const graph::Attention& attention, const AttentionOperands& operands);
std::vector<Tensor> fused_attention_gradient(const graph::Attention& attention,
                                             const AttentionOperands& operands, const Tensor& output,
                                             const Tensor& output_gradient, const Tensor& log_sums);

// These store the scores, and are differentiable any number of times.
Tensor composed_attention(const graph::Attention& attention, const AttentionOperands& operands);
Tensor attention_score_gradient(const graph::Attention& attention, const AttentionOperands& operands,
                                const Tensor& output_gradient);
// Of the query, key, value and scores.
std::vector<Tensor> composed_attention_gradient(const graph::Attention& attention,
                                                const AttentionOperands& operands,
                                                const Tensor& output_gradient);

}  // namespace rondo
