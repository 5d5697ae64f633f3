// Attention from ordinary operations.
#include <limits>

#include "rondo/autograd.h"
#include "rondo/ops.h"
#include "tensor/attention_operands.h"

namespace rondo {
namespace {

// The heads that share a key become one matrix: [batch, kv_heads, group * queries, columns].
Tensor by_kv_head(const graph::Attention& attention, const Tensor& x) {
  return x.to(DType::F32)
      .reshape({attention.batch, attention.kv_heads, attention.group() * attention.queries, x.size(-1)});
}

// x [batch, heads, queries, inner] by the matrices [batch, kv_heads, inner, columns], in f32.
Tensor multiply_heads(const graph::Attention& attention, const Tensor& x, const Tensor& matrices) {
  return matmul(by_kv_head(attention, x), matrices)
      .reshape({attention.batch, attention.heads, attention.queries, matrices.size(-1)});
}

// The transpose of x by y, summed over the heads of each group.
Tensor sum_over_queries(const graph::Attention& attention, const Tensor& x, const Tensor& y) {
  return matmul(by_kv_head(attention, x).transpose(2, 3), by_kv_head(attention, y));
}

Tensor attention_weights(const graph::Attention& attention, const AttentionOperands& operands) {
  constexpr float kHidden = -std::numeric_limits<float>::infinity();
  const Device& device = operands.query.device();
  Tensor scores = multiply_heads(attention, operands.query, operands.key.transpose(2, 3)) * attention.scale;
  if (operands.bias.defined()) scores = scores + operands.bias;
  if (operands.mask.defined()) scores = where(operands.mask, scores, kHidden);
  const Tensor ahead =
      arange(attention.keys, DType::I32, device) - arange(attention.queries, DType::I32, device).unsqueeze(1);
  scores = where((ahead >= attention.lowest) & (ahead <= attention.highest), scores, kHidden);
  if (attention.keys == 0) return scores;
  const Tensor sees_nothing = amax(scores.detach(), -1, true) == kHidden;
  return where(sees_nothing, 0.0F, softmax(where(sees_nothing, 0.0F, scores)));
}

// Applies dropout to anything of the weights' shape.
Tensor drop_weights(const graph::Attention& attention, const Tensor& seed, const Tensor& x) {
  if (!attention.drops) return x;
  const Tensor rows = arange(attention.batch * attention.heads * attention.queries, DType::U32, x.device())
                          .reshape({attention.batch, attention.heads, attention.queries, 1});
  const Tensor bits =
      graph::dropout::scramble(graph::dropout::row_seed(rows, seed.select(0, 0), seed.select(0, 1)) +
                               arange(attention.keys, DType::U32, x.device()) * graph::dropout::kKeyStep);
  return where(bits >= attention.drop_below, x * attention.kept_factor, 0.0F);
}

Tensor through_attention_softmax(const graph::Attention& attention, const AttentionOperands& operands,
                                 const Tensor& weights, const Tensor& output_gradient) {
  const Tensor of_weights = drop_weights(
      attention, operands.seed, multiply_heads(attention, output_gradient, operands.value.transpose(2, 3)));
  return weights * (of_weights - sum(weights * of_weights, -1, true));
}

}  // namespace

Tensor composed_attention(const graph::Attention& attention, const AttentionOperands& operands) {
  const Autocast in_f32(std::nullopt);
  const Tensor weights = drop_weights(attention, operands.seed, attention_weights(attention, operands));
  return multiply_heads(attention, weights, operands.value).to(attention.type);
}

Tensor attention_score_gradient(const graph::Attention& attention, const AttentionOperands& operands,
                                const Tensor& output_gradient) {
  const Autocast in_f32(std::nullopt);
  return through_attention_softmax(attention, operands, attention_weights(attention, operands),
                                   output_gradient);
}

std::vector<Tensor> composed_attention_gradient(const graph::Attention& attention,
                                                const AttentionOperands& operands,
                                                const Tensor& output_gradient) {
  const Autocast in_f32(std::nullopt);
  const Tensor weights = attention_weights(attention, operands);
  const Tensor of_scores = through_attention_softmax(attention, operands, weights, output_gradient);
  return {multiply_heads(attention, of_scores, operands.key.to(DType::F32)) * attention.scale,
          sum_over_queries(attention, of_scores, operands.query) * attention.scale,
          sum_over_queries(attention, drop_weights(attention, operands.seed, weights), output_gradient),
          of_scores};
}

}  // namespace rondo
