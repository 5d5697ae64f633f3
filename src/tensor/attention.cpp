// Checks attention's arguments, brings them to four axes, and gives it its gradient.
#include "rondo/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/fail.h"
#include "rondo/autograd.h"
#include "rondo/ops.h"
#include "tensor/access.h"
#include "tensor/attention_operands.h"

namespace rondo {
namespace {

constexpr std::string_view kAttentionOp = "scaled_dot_product_attention";
constexpr int64_t kMostAttentionTokens = int64_t{1} << 29;

int64_t heads_of(const Tensor& x) { return x.dim() > 2 ? x.size(-3) : 1; }
Shape batch_axes_of(const Tensor& x) { return {x.shape().begin(), x.shape().end() - std::min(x.dim(), 3)}; }

void check_attention_options(const AttentionOptions& options) {
  if (!(options.dropout >= 0 && options.dropout <= 1))
    fail("{}: the dropout is {}, but must be from 0 to 1", kAttentionOp, options.dropout);
  if (options.window && *options.window < 1)
    fail("{}: the window is {}, but must be at least 1", kAttentionOp, *options.window);
  if (options.scale && !(std::abs(*options.scale) <= std::numeric_limits<float>::max()))
    fail("{}: the scale is {}, but must be finite in f32", kAttentionOp, *options.scale);
  if (options.query_offset < -kMostAttentionTokens || options.query_offset > kMostAttentionTokens) {
    fail("{}: the query offset is {}, but must be within {} of zero", kAttentionOp, options.query_offset,
         kMostAttentionTokens);
  }
  if (options.mask.defined() && options.mask.dtype() != DType::Bool)
    fail("{}: the mask is {}, but must be bool", kAttentionOp, name(options.mask.dtype()));
  if (options.bias.defined()) check_float(kAttentionOp, options.bias);
}

// The shape of the scores, with an axis for heads even if no input has one.
Shape attention_scores_shape(const Tensor& query, const Tensor& key, const Tensor& value, bool grouped) {
  check_float(kAttentionOp, query);
  check_same_device(kAttentionOp, query, key);
  check_same_device(kAttentionOp, query, value);
  if (key.dtype() != query.dtype() || value.dtype() != query.dtype()) {
    fail("{}: the query, key and value must have one type, got {}, {} and {}", kAttentionOp,
         name(query.dtype()), name(key.dtype()), name(value.dtype()));
  }
  const auto require = [&](bool holds, std::string_view rule) {
    if (holds) return;
    fail("{}: {}, got a query {}, a key {} and a value {}", kAttentionOp, rule, to_string(query.shape()),
         to_string(key.shape()), to_string(value.shape()));
  };
  require(std::min({query.dim(), key.dim(), value.dim()}) >= 2, "each input needs at least two axes");
  require(query.size(-1) == key.size(-1), "the query and key must have one width");
  require(key.size(-2) == value.size(-2), "the key and value must have one length");
  require(std::max(query.size(-2), key.size(-2)) <= kMostAttentionTokens, "no length may pass 2^29");

  int64_t heads = heads_of(query);
  for (const int64_t shared : {heads_of(key), heads_of(value)}) {
    if (heads == 1 && !grouped) heads = shared;
    require(shared == heads || shared == 1 || (grouped && shared > 0 && heads % shared == 0),
            grouped ? "the heads of the key and value must divide the query's"
                    : "the heads must broadcast, unless enable_gqa is set");
  }
  Shape shape = broadcast_shapes(kAttentionOp, batch_axes_of(query),
                                 broadcast_shapes(kAttentionOp, batch_axes_of(key), batch_axes_of(value)));
  shape.insert(shape.end(), {heads, query.size(-2), key.size(-2)});
  return shape;
}

// x with all axes before its last three as one, of `batch`.
Tensor with_one_batch_axis(const Tensor& x, const Shape& batch) {
  const Shape last = {heads_of(x), x.dim() > 1 ? x.size(-2) : 1, x.dim() > 0 ? x.size(-1) : 1};
  Shape full = batch;
  full.insert(full.end(), last.begin(), last.end());
  return x.expand(full).reshape({numel(batch), last[0], last[1], last[2]});
}

// Repeats each head of x [batch, fewer, tokens, width].
Tensor with_heads(const Tensor& x, int64_t heads) {
  if (x.size(1) == heads) return x;
  return x.unsqueeze(2).expand({-1, -1, heads / x.size(1), -1, -1}).flatten(1, 2);
}

// A mask or a bias, with four axes.
Tensor like_scores(const Tensor& x, std::string_view role, const Tensor& query, const Shape& scores) {
  if (!x.defined()) return x;
  check_same_device(kAttentionOp, query, x);
  const auto fits = [](int64_t size, int64_t wanted) { return size == wanted || size == 1; };
  if (x.shape().size() > scores.size() ||
      !std::equal(x.shape().rbegin(), x.shape().rend(), scores.rbegin(), fits)) {
    fail("{}: the {} {} does not broadcast to the scores {}", kAttentionOp, role, to_string(x.shape()),
         to_string(scores));
  }
  const Shape own = batch_axes_of(x);
  return with_one_batch_axis(x, numel(own) == 1 ? own : Shape(scores.begin(), scores.end() - 3));
}

void set_attention_band(graph::Attention& attention, const AttentionOptions& options) {
  const int64_t reach = std::min(options.window.value_or(INT64_MAX), 4 * kMostAttentionTokens) - 1;
  attention.lowest = std::clamp(options.query_offset - reach, -attention.queries, attention.keys);
  attention.highest =
      std::clamp(options.query_offset + (options.is_causal ? 0 : reach), -attention.queries, attention.keys);
}

std::vector<Tensor> attention_rule(const graph::Attention& attention, const Backward& backward) {
  const std::vector<Tensor>& in = backward.inputs;
  const AttentionOperands operands = {in[0], in[1], in[2], in[3], in[4], in[5]};
  const Tensor incoming = backward.gradients[0].transpose(1, 2);
  std::vector<Tensor> gradients(3);
  if (is_grad_enabled()) {
    gradients = composed_attention_gradient(attention, operands, incoming);
  } else {
    if (backward.needed[0] || backward.needed[1] || backward.needed[2]) {
      gradients = fused_attention_gradient(attention, operands, backward.outputs[0].transpose(1, 2), incoming,
                                           backward.outputs[1]);
      for (Tensor& gradient : gradients) gradient = gradient.transpose(1, 2);
    }
    if (backward.needed[3]) gradients.push_back(attention_score_gradient(attention, operands, incoming));
  }
  gradients.resize(in.size());
  for (size_t i = 0; i < in.size(); ++i) {
    if (!backward.needed[i]) gradients[i] = {};
  }
  return gradients;
}

Tensor differentiable_attention(const graph::Attention& attention, const AttentionOperands& operands) {
  const bool is_empty = operands.query.numel() == 0 || operands.value.numel() == 0;
  if (is_empty || std::max(attention.key_width, attention.value_width) > graph::Attention::kMaxWidth)
    return composed_attention(attention, operands).transpose(1, 2).contiguous();
  return custom_gradient(
      kAttentionOp,
      {operands.query, operands.key, operands.value, operands.bias, operands.mask, operands.seed},
      Saves::Both, [&] { return fused_attention(attention, operands); },
      [attention](const Backward& backward) { return attention_rule(attention, backward); })[0];
}

}  // namespace

Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  check_attention_options(options);
  AttentionOperands operands = {autocast(query), autocast(key), autocast(value)};
  Shape shape = attention_scores_shape(operands.query, operands.key, operands.value, options.enable_gqa);
  operands.bias = like_scores(options.bias, "bias", query, shape);
  operands.mask = like_scores(options.mask, "mask", query, shape);

  const Shape batch(shape.begin(), shape.end() - 3);
  graph::Attention attention;
  attention.type = operands.query.dtype();
  attention.batch = numel(batch);
  attention.heads = shape[batch.size()];
  attention.kv_heads = std::lcm(heads_of(key), heads_of(value));
  attention.queries = query.size(-2);
  attention.keys = key.size(-2);
  attention.key_width = key.size(-1);
  attention.value_width = value.size(-1);
  set_attention_band(attention, options);
  operands.query = with_heads(with_one_batch_axis(operands.query, batch), attention.heads);
  operands.key = with_heads(with_one_batch_axis(operands.key, batch), attention.kv_heads);
  operands.value = with_heads(with_one_batch_axis(operands.value, batch), attention.kv_heads);

  attention.scale =
      static_cast<float>(options.scale.value_or(1 / std::sqrt(std::max<double>(attention.key_width, 1))));
  // The kernels find a row's largest score before they scale it.
  if (attention.scale < std::numeric_limits<float>::min()) {
    const bool vanishes = attention.scale > -std::numeric_limits<float>::min();
    operands.query = operands.query * (vanishes ? 0 : -1);
    attention.scale = vanishes ? 1 : -attention.scale;
  }
  if (options.dropout > 0) {
    attention.drops = true;
    attention.drop_below = static_cast<uint32_t>(std::min(std::ldexp(options.dropout, 32), 0x1p32 - 1));
    attention.kept_factor = options.dropout < 1 ? static_cast<float>(1 / (1 - options.dropout)) : 0;
    operands.seed = bitcast(rand({2}, query.device()), DType::U32);
  }

  shape.back() = attention.value_width;
  const int axes = std::max({query.dim(), key.dim(), value.dim()});
  if (axes == 2) shape.erase(shape.begin());
  return differentiable_attention(attention, operands).transpose(1, 2).reshape(shape);
}

}  // namespace rondo
