#include "models/architectures.h"
#include "models/decoder.h"

namespace rondo {

// Qwen3: Llama with a norm of each query and key head, before RoPE.
std::unique_ptr<Network> build_qwen3(const ModelConfig& config, Weights& weights) {
  const LayerBiases biases = {.query_key_value = config.attention_bias,
                              .attention_output = config.attention_bias};
  std::vector<DecoderLayer> layers(config.layers);
  for (int64_t i = 0; i < config.layers; ++i) {
    layers[i] = read_decoder_layer(config, weights, i, biases);
    layers[i].attention.query_norm = weights.rms_norm(in_layer(i, "attn_q_norm"), config.head_width);
    layers[i].attention.key_norm = weights.rms_norm(in_layer(i, "attn_k_norm"), config.head_width);
  }
  return std::make_unique<Decoder>(config, weights, std::move(layers), RopeLayout::Halves);
}

}  // namespace rondo
