// Attention as calls of its kernels.
#include <algorithm>
#include <limits>
#include <utility>

#include "base/arithmetic.h"
#include "rondo/ops.h"
#include "tensor/access.h"
#include "tensor/attention_operands.h"

namespace rondo {
namespace {

Tensor with_aligned_rows(const Tensor& x) {
  const int64_t missing = round_up(x.size(-1), graph::kCallAlignment) - x.size(-1);
  return missing == 0 ? x : pad(x, -1, 0, missing);
}

// Undoes any expansion of the leading axes, so that converting x stores each value once.
Tensor without_repeats(Tensor x) {
  for (int axis = 0; axis < x.dim() - 1; ++axis) {
    if (TensorAccess::view(x).strides[axis] == 0) x = x.slice(axis, 0, 1);
  }
  return x;
}

// The mask and the bias, as terms to add. They stay apart if their sum would be larger than either.
std::vector<Tensor> attention_biases(const AttentionOperands& operands, int64_t keys) {
  constexpr float kHidden = -std::numeric_limits<float>::infinity();
  std::vector<Tensor> biases;
  if (operands.bias.defined()) biases.push_back(without_repeats(operands.bias).to(DType::F32));
  if (operands.mask.defined()) {
    const Tensor mask = without_repeats(operands.mask);
    const bool merges =
        !biases.empty() && numel(broadcast_shapes("attention", mask.shape(), biases[0].shape())) ==
                               std::max(mask.numel(), biases[0].numel());
    if (merges) {
      biases[0] = where(mask, biases[0], kHidden);
    } else {
      biases.push_back(where(mask, 0.0F, kHidden));
    }
  }
  for (Tensor& bias : biases) bias = bias.expand({-1, -1, -1, keys});
  return biases;
}

// `further` follows the inputs that both families take. Fused results are converted to the query's type.
std::vector<Tensor> call_attention(graph::Attention call, const AttentionOperands& operands,
                                   const std::vector<Tensor>& further) {
  std::vector<Tensor> inputs = {with_aligned_rows(operands.query), with_aligned_rows(operands.key),
                                with_aligned_rows(operands.value)};
  const std::vector<Tensor> biases = attention_biases(operands, call.keys);
  inputs.insert(inputs.end(), biases.begin(), biases.end());
  if (call.drops) inputs.push_back(operands.seed);
  inputs.insert(inputs.end(), further.begin(), further.end());
  call.biases = biases.size();
  call.forms.assign(inputs.size(), graph::Call::Form::Rows);

  std::vector<graph::NodePtr> nodes;
  nodes.reserve(inputs.size());
  for (const Tensor& input : inputs) nodes.push_back(node_of(input));
  nodes = graph::call(std::make_shared<graph::Attention>(call), std::move(nodes));

  const Device& device = operands.query.device();
  std::vector<Tensor> results;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const graph::NodePtr node = call.results[i].fused ? graph::cast(nodes[i], call.type) : nodes[i];
    results.push_back(i + 1 < nodes.size() ? TensorAccess::whole(Storage::lazy(device, node))
                                           : tensor_of(node, device));
  }
  return results;
}

// The arithmetic of one product for each column of its rows.
int64_t attention_flops(const graph::Attention& call) {
  const int64_t seen = std::clamp<int64_t>(call.highest - call.lowest + 1, 1, call.keys);
  return 2 * call.batch * call.heads * call.queries * seen;
}

}  // namespace

std::vector<Tensor> fused_attention(const graph::Attention& attention, const AttentionOperands& operands) {
  graph::Attention call = attention;
  call.family = graph::Call::Family::Attention;
  call.label = "dense_attention";
  call.results = {{.shape = {call.batch, call.queries, call.heads, call.value_width}, .fused = true},
                  {.shape = {call.batch, call.heads, call.queries, 2}}};
  call.flops = attention_flops(call) * (call.key_width + call.value_width);
  return call_attention(std::move(call), operands, {});
}

std::vector<Tensor> fused_attention_gradient(const graph::Attention& attention,
                                             const AttentionOperands& operands, const Tensor& output,
                                             const Tensor& output_gradient, const Tensor& log_sums) {
  graph::Attention call = attention;
  call.family = graph::Call::Family::AttentionGradient;
  call.label = "attention_gradient";
  call.results = {{.shape = {call.batch, call.queries, call.heads, call.key_width}, .fused = true},
                  {.shape = {call.batch, call.keys, call.kv_heads, call.key_width}, .fused = true},
                  {.shape = {call.batch, call.keys, call.kv_heads, call.value_width}, .fused = true}};
  call.flops = attention_flops(call) * (4 * call.key_width + 3 * call.value_width);
  return call_attention(std::move(call), operands,
                        {with_aligned_rows(output), with_aligned_rows(output_gradient), log_sums});
}

}  // namespace rondo
