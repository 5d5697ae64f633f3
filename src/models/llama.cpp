#include "models/architectures.h"
#include "models/decoder.h"

namespace rondo {

// Llama 1 to 3, Mistral, and the models built like them.
std::unique_ptr<Network> build_llama(const ModelConfig& config, Weights& weights) {
  const LayerBiases biases = {.query_key_value = config.attention_bias,
                              .attention_output = config.attention_bias,
                              .mlp = config.mlp_bias};
  std::vector<DecoderLayer> layers(config.layers);
  for (int64_t i = 0; i < config.layers; ++i) layers[i] = read_decoder_layer(config, weights, i, biases);

  // Conversion to GGUF reorders the rows of each query and key head, so that its pairs are neighbours.
  const RopeLayout layout =
      weights.checkpoint().gguf() != nullptr ? RopeLayout::Adjacent : RopeLayout::Halves;
  return std::make_unique<Decoder>(config, weights, std::move(layers), layout);
}

}  // namespace rondo
