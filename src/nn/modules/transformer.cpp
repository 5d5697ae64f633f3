#include "nn/modules/parameters.h"
#include "rondo/nn.h"

namespace rondo::nn {
namespace {

MultiheadAttention attention_for(int64_t width, int64_t heads, const TransformerOptions& options) {
  return {
      width, heads, {.dropout = options.dropout, .bias = options.bias, .batch_first = options.batch_first}};
}

LayerNorm norm_for(int64_t width, const TransformerOptions& options) {
  return LayerNorm(width, options.layer_norm_eps, true, options.bias);
}

// The sub-blocks of one layer.
struct ResidualBlocks {
  const TransformerOptions& options;
  bool training;

  template <typename Block>
  Tensor add(const Tensor& x, const LayerNorm& norm, const Block& block) const {
    const Tensor sum = x + dropout(block(options.norm_first ? norm(x) : x), options.dropout, training);
    return options.norm_first ? sum : norm(sum);
  }

  Tensor add_feed_forward(const Tensor& x, const LayerNorm& norm, const Linear& up,
                          const Linear& down) const {
    return add(x, norm, [&](const Tensor& y) {
      return down(dropout(options.activation(up(y)), options.dropout, training));
    });
  }
};

}  // namespace

MultiheadAttention::MultiheadAttention(int64_t embed_dim, int64_t num_heads,
                                       const MultiheadAttentionOptions& options)
    : out_proj(child("out_proj", Linear(embed_dim, embed_dim, options.bias))),
      heads_(checked_positive("MultiheadAttention", "num_heads", num_heads)),
      options_(options) {
  if (embed_dim % num_heads != 0)
    fail("MultiheadAttention: {} heads do not divide a width of {}", num_heads, embed_dim);
  checked_chance("MultiheadAttention", options.dropout);
  const auto projection = [](const Shape& shape) { return trainable(init::xavier_uniform_(empty(shape))); };
  const int64_t kdim = options.kdim.value_or(embed_dim);
  const int64_t vdim = options.vdim.value_or(embed_dim);
  if (kdim == embed_dim && vdim == embed_dim) {
    in_proj_weight = projection({3 * embed_dim, embed_dim});
  } else {
    q_proj_weight = projection({embed_dim, embed_dim});
    k_proj_weight = projection({embed_dim, kdim});
    v_proj_weight = projection({embed_dim, vdim});
  }
  if (options.bias) {
    in_proj_bias = trainable(zeros({3 * embed_dim}));
    init::constant_(out_proj.bias, 0);
  }
  if (options.add_bias_kv) {
    bias_k = trainable(init::xavier_normal_(empty({1, 1, embed_dim})));
    bias_v = trainable(init::xavier_normal_(empty({1, 1, embed_dim})));
  }
}

Attended MultiheadAttention::attend(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionMasks& masks, bool need_weights,
                                    bool average_heads) const {
  return multi_head_attention(query, key, value,
                              {in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias,
                               out_proj.weight, out_proj.bias, bias_k, bias_v},
                              {.num_heads = heads_,
                               .dropout = options_.dropout,
                               .training = is_training(),
                               .batch_first = options_.batch_first,
                               .add_zero_attn = options_.add_zero_attn,
                               .key_padding_mask = masks.key_padding_mask,
                               .attn_mask = masks.attn_mask,
                               .is_causal = masks.is_causal,
                               .need_weights = need_weights,
                               .average_attn_weights = average_heads});
}

Tensor MultiheadAttention::operator()(const Tensor& query, const Tensor& key, const Tensor& value,
                                      const AttentionMasks& masks) const {
  return attend(query, key, value, masks, false, true).output;
}

Attended MultiheadAttention::with_weights(const Tensor& query, const Tensor& key, const Tensor& value,
                                          const AttentionMasks& masks, bool average_heads) const {
  return attend(query, key, value, masks, true, average_heads);
}

TransformerEncoderLayer::TransformerEncoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerOptions& options)
    : self_attn(child("self_attn", attention_for(d_model, nhead, options))),
      linear1(child("linear1", Linear(d_model, options.dim_feedforward, options.bias))),
      linear2(child("linear2", Linear(options.dim_feedforward, d_model, options.bias))),
      norm1(child("norm1", norm_for(d_model, options))),
      norm2(child("norm2", norm_for(d_model, options))),
      options_(options) {}

Tensor TransformerEncoderLayer::operator()(const Tensor& x, const AttentionMasks& masks) const {
  const ResidualBlocks blocks{options_, is_training()};
  const Tensor attended = blocks.add(x, norm1, [&](const Tensor& y) { return self_attn(y, {}, {}, masks); });
  return blocks.add_feed_forward(attended, norm2, linear1, linear2);
}

TransformerDecoderLayer::TransformerDecoderLayer(int64_t d_model, int64_t nhead,
                                                 const TransformerOptions& options)
    : self_attn(child("self_attn", attention_for(d_model, nhead, options))),
      multihead_attn(child("multihead_attn", attention_for(d_model, nhead, options))),
      linear1(child("linear1", Linear(d_model, options.dim_feedforward, options.bias))),
      linear2(child("linear2", Linear(options.dim_feedforward, d_model, options.bias))),
      norm1(child("norm1", norm_for(d_model, options))),
      norm2(child("norm2", norm_for(d_model, options))),
      norm3(child("norm3", norm_for(d_model, options))),
      options_(options) {}

Tensor TransformerDecoderLayer::operator()(const Tensor& x, const Tensor& memory, const AttentionMasks& masks,
                                           const AttentionMasks& memory_masks) const {
  const ResidualBlocks blocks{options_, is_training()};
  const Tensor attended = blocks.add(x, norm1, [&](const Tensor& y) { return self_attn(y, {}, {}, masks); });
  const Tensor recalled = blocks.add(
      attended, norm2, [&](const Tensor& y) { return multihead_attn(y, memory, memory, memory_masks); });
  return blocks.add_feed_forward(recalled, norm3, linear1, linear2);
}

TransformerEncoder::TransformerEncoder(int64_t d_model, int64_t nhead, int64_t num_layers,
                                       const TransformerOptions& options, bool final_norm) {
  checked_positive("TransformerEncoder", "num_layers", num_layers);
  for (int64_t i = 0; i < num_layers; ++i) layers.push_back(TransformerEncoderLayer(d_model, nhead, options));
  if (final_norm) norm = &child("norm", norm_for(d_model, options));
}

Tensor TransformerEncoder::operator()(const Tensor& x, const AttentionMasks& masks) const {
  Tensor y = x;
  for (size_t i = 0; i < layers.size(); ++i) y = layers[i](y, masks);
  return norm != nullptr ? (*norm)(y) : y;
}

TransformerDecoder::TransformerDecoder(int64_t d_model, int64_t nhead, int64_t num_layers,
                                       const TransformerOptions& options, bool final_norm) {
  checked_positive("TransformerDecoder", "num_layers", num_layers);
  for (int64_t i = 0; i < num_layers; ++i) layers.push_back(TransformerDecoderLayer(d_model, nhead, options));
  if (final_norm) norm = &child("norm", norm_for(d_model, options));
}

Tensor TransformerDecoder::operator()(const Tensor& x, const Tensor& memory, const AttentionMasks& masks,
                                      const AttentionMasks& memory_masks) const {
  Tensor y = x;
  for (size_t i = 0; i < layers.size(); ++i) y = layers[i](y, memory, masks, memory_masks);
  return norm != nullptr ? (*norm)(y) : y;
}

}  // namespace rondo::nn
