#include <array>

#include "nn/functional/common.h"
#include "rondo/attention.h"
#include "rondo/functional_extras.h"

namespace rondo {
namespace {

using namespace functional;

constexpr std::string_view kMultiHead = "multi_head_attention";

// The query, the key and the value.
using Three = std::array<Tensor, 3>;

Three project_inputs(const Three& inputs, const MultiHeadWeights& weights) {
  const bool is_self = inputs[0].is_same(inputs[1]) && inputs[0].is_same(inputs[2]);
  const int64_t width = inputs[0].size(-1);
  const Tensor& packed = weights.in_proj_weight;
  const Tensor& bias = weights.in_proj_bias;
  const Three separate = {weights.q_proj_weight, weights.k_proj_weight, weights.v_proj_weight};
  check_shape(kMultiHead, "in_proj_weight", packed, {3 * width, width});
  check_shape(kMultiHead, "in_proj_bias", bias, {3 * width});
  const Tensor all = is_self && packed.defined() ? linear(inputs[0], packed, bias) : Tensor();
  Three projected;
  for (int i = 0; i < 3; ++i) {
    if (separate[i].defined() == packed.defined())
      fail("{}: expected either in_proj_weight, or a weight each for the query, key and value", kMultiHead);
    const auto part = [&](const Tensor& x, int axis) {
      return x.defined() ? x.slice(axis, i * width, (i + 1) * width) : x;
    };
    if (all.defined()) {
      projected[i] = part(all, -1);
      continue;
    }
    const Tensor weight = packed.defined() ? part(packed, 0) : separate[i];
    check_shape(kMultiHead, "an input's projection", weight, {width, inputs[i].size(-1)});
    projected[i] = linear(inputs[i], weight, part(bias, 0));
  }
  return projected;
}

// Both masks, as what is added to scores of this shape. It is undefined if there are none.
Tensor score_bias(const MultiHeadOptions& options, const Shape& scores, bool batched) {
  const auto additive = [](const Tensor& mask) {
    if (mask.dtype() == DType::Bool) return where(mask, -kInfinite, 0.0);
    check_float(kMultiHead, mask);
    return mask;
  };
  Tensor bias;
  if (const Tensor& mask = options.attn_mask; mask.defined()) {
    const bool shared = mask.dim() == 2;
    check_shape(kMultiHead, "attn_mask", mask,
                shared ? Shape{scores[2], scores[3]} : Shape{scores[0] * scores[1], scores[2], scores[3]});
    bias = shared ? additive(mask) : additive(mask).reshape(scores);
  }
  if (const Tensor& mask = options.key_padding_mask; mask.defined()) {
    check_shape(kMultiHead, "key_padding_mask", mask,
                batched ? Shape{scores[0], scores[3]} : Shape{scores[3]});
    const Tensor padding = additive(mask).reshape({scores[0], 1, 1, scores[3]});
    bias = bias.defined() ? bias + padding : padding;
  }
  return bias;
}

// Adds the learned key and value, and the zero ones, after those [batch, keys, width] of the input.
void add_extra_keys(Three& projected, const MultiHeadWeights& weights, bool add_zero) {
  if (weights.bias_k.defined() != weights.bias_v.defined())
    fail("{}: expected both bias_k and bias_v, or neither", kMultiHead);
  for (int i = 1; i < 3; ++i) {
    Tensor& x = projected[i];
    if (const Tensor& extra = i == 1 ? weights.bias_k : weights.bias_v; extra.defined()) {
      check_shape(kMultiHead, i == 1 ? "bias_k" : "bias_v", extra, {1, 1, x.size(2)});
      x = cat({x, extra.to(x.dtype()).expand({x.size(0), 1, -1})}, 1);
    }
    if (add_zero) x = pad(x, 1, 0, 1);
  }
}

}  // namespace

Attended multi_head_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                              const MultiHeadWeights& weights, const MultiHeadOptions& options) {
  const bool absent = !key.defined() && !value.defined();
  const Three inputs = {query, absent ? query : key, absent ? query : value};
  check_floats(kMultiHead, {inputs[0], inputs[1], inputs[2]});
  check_rank(kMultiHead, query, 2, 3, "a query of two or three axes");
  check_fraction(kMultiHead, "the dropout", options.dropout);
  const bool batched = query.dim() == 3;
  const int batch_axis = options.batch_first ? 0 : 1;
  if (inputs[1].dim() != query.dim() || inputs[2].dim() != query.dim() ||
      ending_in(inputs[1].shape(), 1, {}) != ending_in(inputs[2].shape(), 1, {}) ||
      (batched && inputs[1].size(batch_axis) != query.size(batch_axis))) {
    fail("{}: a query {} does not fit keys {} and values {}", kMultiHead, to_string(query.shape()),
         to_string(inputs[1].shape()), to_string(inputs[2].shape()));
  }
  const int64_t heads = options.num_heads;
  if (heads < 1 || query.size(-1) % heads != 0)
    fail("{}: cannot make {} heads from a query {}", kMultiHead, heads, to_string(query.shape()));

  Three projected = project_inputs(inputs, weights);
  for (Tensor& x : projected) x = !batched ? x.unsqueeze(0) : options.batch_first ? x : x.transpose(0, 1);
  const int64_t queries = projected[0].size(1);
  const int64_t keys = projected[1].size(1);
  Tensor bias = score_bias(options, {projected[0].size(0), heads, queries, keys}, batched);
  add_extra_keys(projected, weights, options.add_zero_attn);
  // Every query sees the extra keys, so causality must then be a mask.
  const int64_t extra = projected[1].size(1) - keys;
  if (options.is_causal && extra > 0) {
    const Tensor later = count_up(keys, query.device()) > count_up(queries, query.device()).unsqueeze(1);
    bias = where(later, -kInfinite, bias.defined() ? Operand(bias) : Operand(0.0));
  }
  if (bias.defined() && extra > 0) bias = pad(bias, -1, 0, extra);
  const bool causal = options.is_causal && extra == 0;

  for (Tensor& x : projected) x = split_heads(x, heads);
  const double dropped = options.training ? options.dropout : 0;
  Attended result;
  if (options.need_weights) {
    result = attention_with_weights(projected[0], projected[1], projected[2],
                                    {.mask = bias, .dropout = dropped, .causal = causal});
    if (options.average_attn_weights) result.weights = mean(result.weights, 1);
    if (!batched) result.weights = result.weights.squeeze(0);
  } else {
    result.output = scaled_dot_product_attention(projected[0], projected[1], projected[2],
                                                 {.bias = bias, .dropout = dropped, .is_causal = causal});
  }
  const Tensor merged = merge_heads(result.output);
  result.output = linear(!batched              ? merged.squeeze(0)
                         : options.batch_first ? merged
                                               : merged.transpose(0, 1),
                         weights.out_proj_weight, weights.out_proj_bias);
  return result;
}

}  // namespace rondo
