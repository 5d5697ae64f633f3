#pragma once

#include <optional>
#include <vector>

#include "models/config.h"
#include "models/layers.h"
#include "models/network.h"
#include "models/weights.h"
#include "nn/rope.h"

namespace rondo {

// T tokens, D model width, H query heads, G key/value heads, E head width.

// Grouped-query attention with RoPE: [T, D] -> [T, D].
struct Attention {
  Linear query, key, value, output;
  std::optional<RmsNorm> query_norm, key_norm;  // Of each head.
  int64_t head_width = 0;

  Tensor operator()(const Tensor& x, const nn::Rotation& rotate, const nn::TokenBatch& batch,
                    const nn::KvCache::Layer& cache) const;
};

// SwiGLU: [T, D] -> [T, D].
struct GatedMlp {
  Linear gate, up, down;

  Tensor operator()(const Tensor& x) const { return down(silu(gate(x)) * up(x)); }
};

struct DecoderLayer {
  RmsNorm attention_norm;
  Attention attention;
  RmsNorm mlp_norm;
  GatedMlp mlp;

  Tensor feed_forward(const Tensor& x) const { return x + mlp(mlp_norm(x)); }
};

// The pre-norm transformer that the architectures share.
class Decoder : public Network {
 public:
  Decoder(const ModelConfig& config, Weights& weights, std::vector<DecoderLayer> layers, RopeLayout layout);

  Tensor hidden(const nn::TokenBatch& batch, const nn::KvCache& cache) const override;
  Tensor logits(const Tensor& hidden) const override;

 private:
  Embedding embedding_;
  nn::Rope rope_;
  std::vector<DecoderLayer> layers_;
  RmsNorm output_norm_;
  Linear output_;
};

struct LayerBiases {
  bool query_key_value = false;
  bool attention_output = false;
  bool mlp = false;
};

// Layer `index`, without norms of the heads.
DecoderLayer read_decoder_layer(const ModelConfig& config, Weights& weights, int64_t index,
                                LayerBiases biases);

// "blk.3.attn_q".
std::string in_layer(int64_t index, std::string_view name);

}  // namespace rondo
