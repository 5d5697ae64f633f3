// LFM2: most layers mix tokens with a short, gated convolution, and the rest with Qwen3's attention. In
// LFM2-MoE, all but the first layers have experts.
#include <algorithm>

#include "base/arithmetic.h"
#include "models/experts.h"
#include "rondo/sorting.h"

namespace rondo {
namespace {

constexpr int64_t kSigmoidGating = 2;  // As `expert_gating_func`.

void configure_lfm2_mixers(const Settings& settings, ModelConfig& config) {
  config.taps = settings.size({"shortconv.l_cache", "conv_L_cache"}, {}, nn::RecurrentSizes::kMaxTaps);
  config.convolved_width = config.width;
  config.convolution_bias = settings.boolean({"", "conv_bias"}).value_or(false);
  if (settings.json() == nullptr) {
    if (config.sliding_window > 0)
      std::ranges::replace(config.layer_types, LayerType::Attention, LayerType::SlidingAttention);
  } else if (settings.json()->is_list("full_attn_idxs")) {
    const std::vector<int64_t> attending = settings.json()->integers("full_attn_idxs");
    assume_layer_types(settings, config, [&](int64_t layer) {
      return std::ranges::count(attending, layer) > 0 ? LayerType::Attention : LayerType::Convolution;
    });
  }
}

void configure_lfm2(const Settings& settings, ModelConfig& config) {
  configure_lfm2_mixers(settings, config);
  config.mlp_width = settings.size({"", "block_ff_dim"}, config.mlp_width);
  if (!settings.boolean({"", "block_auto_adjust_ff_dim"}).value_or(false)) return;
  config.mlp_width = std::max<int64_t>(2 * config.mlp_width / 3, 1);
  constexpr Spellings kGrowth = {"", "block_ffn_dim_multiplier"};
  if (!settings.number(kGrowth)) return;
  const double grown = settings.positive(kGrowth) * static_cast<double>(config.mlp_width);
  config.mlp_width = round_up(static_cast<int64_t>(std::clamp<double>(grown, 1, Settings::kMaxSize)),
                              settings.size({"", "block_multiple_of"}, 256));
}

void configure_lfm2_moe(const Settings& settings, ModelConfig& config) {
  configure_lfm2_mixers(settings, config);
  read_experts(settings, config);
  ExpertsConfig& experts = config.experts;
  const int64_t dense = settings.integer({"leading_dense_block_count", "num_dense_layers"}).value_or(0);
  std::fill_n(experts.in_layer.begin(), std::clamp<int64_t>(dense, 0, config.layers), false);
  experts.normalized = settings.boolean({"expert_weights_norm", "norm_topk_prob"}).value_or(true);
  experts.scale = settings.positive({"expert_weights_scale", "routed_scaling_factor"}, 1);
  experts.biased_choice = settings.boolean({"", "use_expert_bias"}).value_or(true);
  constexpr Spellings kGating = {"expert_gating_func", ""};
  settings.refuse_if(settings.integer(kGating).value_or(kSigmoidGating) != kSigmoidGating, "this router",
                     kGating);
}

void adapt_lfm2(const ModelConfig& config, NamedTensors& tensors) {
  squeeze_convolutions(tensors, "shortconv.conv.weight");
  if (config.experts.count == 0) return;
  stack_experts(tensors, config, "feed_forward.experts.",
                {{"ffn_gate_exps", "w1"}, {"ffn_up_exps", "w3"}, {"ffn_down_exps", "w2"}});
}

DecoderLayer::Mixer short_convolution(const LayerReader& layer) {
  const int64_t width = layer.config.width;
  const bool biased = layer.config.convolution_bias;
  const Linear input = layer.linear("shortconv.in_proj", 3 * width, width, biased);
  const Linear b = input.outputs(0, width), c = input.outputs(width, width),
               h = input.outputs(2 * width, width);
  const Tensor taps = layer.weights.columns(layer.name("shortconv.conv.weight"), width, layer.config.taps);
  const Tensor bias = biased ? layer.weights.vector(layer.name("shortconv.conv.bias"), width) : Tensor();
  const Linear output = layer.linear("shortconv.out_proj", width, width, biased);
  return [=, index = layer.index](const Tensor& x, const DecoderPass& pass) {
    const Tensor gate = c(x);
    const Tensor y = pass.convolve(index, b(x) * h(x), taps);
    return output(gate * (biased ? y + bias : y));
  };
}

// A bias steers the choice of experts, but not their weights.
DecoderLayer::Mlp sigmoid_mixture(const LayerReader& layer) {
  const ExpertsConfig mixture = layer.config.experts;
  const Linear router = read_router(layer);
  const Tensor bias =
      mixture.biased_choice ? layer.weights.vector(layer.name("exp_probs_b.bias"), mixture.count) : Tensor();
  const Experts experts = read_experts(layer);
  return [=](const Tensor& x) {
    const Tensor scores = sigmoid(router(x));
    const Tensor chosen = topk(mixture.biased_choice ? scores + bias : scores, mixture.used).indices;
    const Tensor weights = gather(scores, 1, chosen);
    return experts(
        x, {chosen, weights * mixture.scale, mixture.normalized ? sum(weights, 1, true) + 1e-6 : Tensor()});
  };
}

DecoderLayer lfm2_layer(const LayerReader& layer) {
  const ModelConfig& config = layer.config;
  const bool sparse = config.experts.count > 0 && config.experts.in_layer[layer.index];
  return layer.pre_norm(
      config.attends(layer.index) ? layer.attention({.head_norms = true}) : short_convolution(layer),
      sparse ? sigmoid_mixture(layer) : layer.mlp());
}

std::unique_ptr<LayeredNetwork> build_lfm2(const ModelConfig& config, Weights& weights) {
  return make_decoder(config, weights,
                      {.layers = read_layers(config, weights, lfm2_layer),
                       .output_norm = weights.rms_norm("token_embd_norm", config.width)});
}

// A layer without key/value heads is a convolution.
void describe_lfm2(const ModelConfig& config, ModelKeys& keys) {
  keys.add_usual({.dense_layers = true});
  keys.refuse_if(config.convolution_bias, "convolutions with biases");
  keys.count("shortconv.l_cache", config.taps);
  std::vector<int32_t> heads(config.layers);
  for (int64_t layer = 0; layer < config.layers; ++layer)
    heads[layer] = config.attends(layer) ? static_cast<int32_t>(config.kv_heads) : 0;
  keys.integers("attention.head_count_kv", heads);
  if (config.experts.count == 0) return;
  keys.refuse_if(!config.experts.biased_choice, "a choice of experts without a bias");
  keys.count("leading_dense_block_count", std::ranges::count(config.experts.in_layer, false));
  keys.count("expert_gating_func", kSigmoidGating);
}

const std::vector<Spellings> kLfm2Names = {
    {"token_embd_norm.", "embedding_norm."},
    {"attn_norm.", "operator_norm."},
    {"attn_q_norm.", "self_attn.q_layernorm."},
    {"attn_k_norm.", "self_attn.k_layernorm."},
    {"attn_output.", "self_attn.out_proj."},
    {"shortconv.", "conv."},
    {"ffn_norm.", "ffn_norm."},
    {"ffn_gate.", "feed_forward.w1."},
    {"ffn_up.", "feed_forward.w3."},
    {"ffn_down.", "feed_forward.w2."},
    {"ffn_gate_inp.", "feed_forward.gate."},
    {"exp_probs_b.bias", "feed_forward.expert_bias"},
};

}  // namespace

const Architecture kLfm2 = {
    .gguf_names = {"lfm2"},
    .model_types = {"lfm2"},
    .defaults = R"({"intermediate_size": 12288, "norm_eps": 1e-5, "rope_theta": 1e6, "conv_L_cache": 3,
                    "tie_word_embeddings": true, "block_auto_adjust_ff_dim": true,
                    "block_ffn_dim_multiplier": 1})",
    .own_keys = {{"attention.layer_norm_rms_epsilon", "norm_eps"}},
    .configure = configure_lfm2,
    .tensor_names = kLfm2Names,
    .adapt = adapt_lfm2,
    .build = build_lfm2,
    .describe = describe_lfm2,
};

const Architecture kLfm2Moe = {
    .gguf_names = {"lfm2moe"},
    .model_types = {"lfm2_moe"},
    .defaults = R"({"norm_eps": 1e-5, "rope_theta": 1e6, "conv_L_cache": 3, "tie_word_embeddings": true,
                    "num_dense_layers": 2})",
    .own_keys = {{"attention.layer_norm_rms_epsilon", "norm_eps"}},
    .configure = configure_lfm2_moe,
    .tensor_names = kLfm2Names,
    .adapt = adapt_lfm2,
    .build = build_lfm2,
    .describe = describe_lfm2,
};

}  // namespace rondo
