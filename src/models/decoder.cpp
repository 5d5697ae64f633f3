#include "models/decoder.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"

namespace rondo {
namespace {

// Waves that fit the original context many times keep their speed, the longest slow down by the whole factor,
// and those between are blended.
double scaled(double frequency, const Llama3Scaling& scaling) {
  const double turns = scaling.original_context * frequency / (2 * std::numbers::pi);
  if (turns >= scaling.high_frequency_factor) return frequency;
  const double blend = turns <= scaling.low_frequency_factor
                           ? 0
                           : (turns - scaling.low_frequency_factor) /
                                 (scaling.high_frequency_factor - scaling.low_frequency_factor);
  return std::lerp(frequency / scaling.factor, frequency, blend);
}

std::vector<double> rope_frequencies(const ModelConfig& config, Weights& weights) {
  const int64_t pairs = config.head_width / 2;
  const std::vector<float> divisors = weights.checkpoint().find("rope_freqs.weight") != nullptr
                                          ? weights.host_vector("rope_freqs.weight", pairs)
                                          : std::vector<float>(pairs, 1);
  std::vector<double> frequencies(pairs);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    if (!std::isnormal(divisors[pair])) {
      fail("{}: rope_freqs.weight holds {}, which cannot divide a frequency", weights.checkpoint().path(),
           divisors[pair]);
    }
    const double frequency =
        std::pow(config.rope_base, -static_cast<double>(pair) / static_cast<double>(pairs));
    frequencies[pair] =
        (config.rope_scaling ? scaled(frequency, *config.rope_scaling) : frequency) / divisors[pair];
  }
  return frequencies;
}

}  // namespace

Tensor Attention::operator()(const Tensor& x, const nn::Rotation& rotate, const nn::TokenBatch& batch,
                             const nn::KvCache::Layer& cache) const {
  const Shape heads = {x.size(0), -1, head_width};
  Tensor q = query(x).reshape(heads);        // [T, H, E]
  Tensor k = key(x).reshape(heads);          // [T, G, E]
  const Tensor v = value(x).reshape(heads);  // [T, G, E]
  if (query_norm) q = (*query_norm)(q);
  if (key_norm) k = (*key_norm)(k);
  const float scale = 1 / std::sqrt(static_cast<float>(head_width));
  return output(cache.attend(rotate(q), rotate(k), v, batch, scale).flatten(1));
}

Decoder::Decoder(const ModelConfig& config, Weights& weights, std::vector<DecoderLayer> layers,
                 RopeLayout layout)
    : embedding_{weights.matrix("token_embd.weight", config.vocabulary, config.width)},
      layers_(std::move(layers)),
      output_norm_(weights.rms_norm("output_norm", config.width)),
      output_(config.tied_embeddings ? Linear{embedding_.weight}
                                     : weights.linear("output", config.vocabulary, config.width, false)) {
  const std::vector<double> frequencies = rope_frequencies(config, weights);
  if (const std::optional<Device>& device = weights.device()) {
    rope_ = nn::Rope(frequencies, config.context, layout, *device);
  }
}

Tensor Decoder::hidden(const nn::TokenBatch& batch, const nn::KvCache& cache) const {
  const nn::Rotation rotate = rope_(batch.places.positions);
  Tensor x = embedding_(batch.tokens);
  for (size_t i = 0; i < layers_.size(); ++i) {
    const DecoderLayer& layer = layers_[i];
    x = x + layer.attention(layer.attention_norm(x), rotate, batch, cache[i]);
    if (i + 1 < layers_.size()) x = layer.feed_forward(x);
  }
  return x;
}

Tensor Decoder::logits(const Tensor& hidden) const {
  return output_(output_norm_(layers_.back().feed_forward(hidden)));
}

DecoderLayer read_decoder_layer(const ModelConfig& config, Weights& weights, int64_t index,
                                LayerBiases biases) {
  const int64_t width = config.width;
  const int64_t query_width = config.heads * config.head_width;
  const int64_t kv_width = config.kv_heads * config.head_width;
  const auto linear = [&](std::string_view name, int64_t outputs, int64_t inputs, bool bias) {
    return weights.linear(in_layer(index, name), outputs, inputs, bias);
  };
  return {
      .attention_norm = weights.rms_norm(in_layer(index, "attn_norm"), width),
      .attention = {.query = linear("attn_q", query_width, width, biases.query_key_value),
                    .key = linear("attn_k", kv_width, width, biases.query_key_value),
                    .value = linear("attn_v", kv_width, width, biases.query_key_value),
                    .output = linear("attn_output", width, query_width, biases.attention_output),
                    .head_width = config.head_width},
      .mlp_norm = weights.rms_norm(in_layer(index, "ffn_norm"), width),
      .mlp = {.gate = linear("ffn_gate", config.mlp_width, width, biases.mlp),
              .up = linear("ffn_up", config.mlp_width, width, biases.mlp),
              .down = linear("ffn_down", width, config.mlp_width, biases.mlp)},
  };
}

std::string in_layer(int64_t index, std::string_view name) { return fmt::format("blk.{}.{}", index, name); }

}  // namespace rondo
