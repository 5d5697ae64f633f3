#include "models/architectures.h"
#include "models/decoder.h"

namespace rondo {

// Qwen2 and Qwen2.5: Llama with biases on the query, key and value.
std::unique_ptr<Network> build_qwen2(const ModelConfig& config, Weights& weights) {
  std::vector<DecoderLayer> layers(config.layers);
  for (int64_t i = 0; i < config.layers; ++i) {
    layers[i] = read_decoder_layer(config, weights, i, {.query_key_value = true});
  }
  return std::make_unique<Decoder>(config, weights, std::move(layers), RopeLayout::Halves);
}

}  // namespace rondo
