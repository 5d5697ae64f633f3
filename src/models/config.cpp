#include "models/config.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "io/gguf.h"
#include "models/architectures.h"

namespace rondo {
namespace {

constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxHeadWidth = 256;
constexpr int64_t kMaxExperts = 4096;

constexpr Spellings kKvHeads = {"attention.head_count_kv", "num_key_value_heads"};
constexpr Spellings kLayerTypes = {"attention.head_count_kv", "layer_types"};
constexpr Spellings kExpertCount = {"expert_count", "num_local_experts"};
constexpr Spellings kOtherExpertCount = {"expert_count", "num_experts"};

bool lists_layer_types(const Settings& settings) {
  if (settings.json() != nullptr) return settings.json()->is_list("layer_types");
  return std::ranges::count(settings.integers(kKvHeads), 0) > 0;
}

// GGUF gives a convolution no key/value heads.
std::vector<LayerType> read_layer_types(const Settings& settings, int64_t layers) {
  static const std::map<std::string_view, LayerType> kTypes = {
      {"full_attention", LayerType::Attention},
      {"sliding_attention", LayerType::SlidingAttention},
      {"conv", LayerType::Convolution},
      {"linear_attention", LayerType::DeltaRule}};
  if (!lists_layer_types(settings)) return std::vector(layers, LayerType::Attention);
  std::vector<LayerType> types;
  if (settings.json() != nullptr) {
    for (const std::string& type : settings.json()->strings("layer_types")) {
      settings.refuse_if(!kTypes.contains(type), fmt::format("the layer type '{:.60}'", type), kLayerTypes);
      types.push_back(kTypes.at(type));
    }
  } else {
    for (const int64_t heads : settings.integers(kKvHeads))
      types.push_back(heads == 0 ? LayerType::Convolution : LayerType::Attention);
  }
  if (std::ssize(types) != layers)
    fail("{}: the types of {} layers are listed, but there are {}", settings.origin(), types.size(), layers);
  return types;
}

int64_t read_kv_heads(const Settings& settings, int64_t heads) {
  if (settings.json() != nullptr || !lists_layer_types(settings)) return settings.size(kKvHeads, heads);
  std::vector<int64_t> counts = settings.integers(kKvHeads);
  std::erase(counts, 0);
  if (counts.empty()) return heads;
  settings.refuse_if(counts[0] < 1 || std::ranges::min(counts) != std::ranges::max(counts),
                     "a number of key/value heads that is negative or differs between layers", kKvHeads);
  return counts[0];
}

void read_sizes(const Settings& settings, ModelConfig& config) {
  const bool is_json = settings.json() != nullptr;
  config.layers = settings.size({"block_count", "num_hidden_layers"}, {}, kMaxLayers);
  config.layer_types = read_layer_types(settings, config.layers);
  config.width = settings.size({"embedding_length", "hidden_size"});
  config.heads = settings.size({"attention.head_count", "num_attention_heads"});
  config.kv_heads = read_kv_heads(settings, config.heads);
  config.head_width = settings.size({"attention.key_length", "head_dim"}, config.width / config.heads);
  if (config.heads % config.kv_heads != 0) {
    fail("{}: {} attention heads cannot share {} key/value heads evenly", settings.origin(), config.heads,
         config.kv_heads);
  }
  if (config.head_width % 8 != 0 || config.head_width > kMaxHeadWidth) {
    fail("{}: heads are {} wide, but must be a multiple of 8 up to {}", settings.origin(), config.head_width,
         kMaxHeadWidth);
  }
  const int64_t growth = config.definition->default_mlp_growth;
  config.mlp_width = settings.size({"feed_forward_length", "intermediate_size"},
                                   growth > 0 ? std::optional(growth * config.width) : std::nullopt);
  config.context = settings.size({"context_length", "max_position_embeddings"},
                                 is_json ? std::optional(2048) : std::nullopt, INT32_MAX);
  config.sliding_window =
      std::max<int64_t>(settings.integer({"attention.sliding_window", "sliding_window"}).value_or(0), 0);
  constexpr Spellings kEpsilon = {"attention.layer_norm_rms_epsilon", "rms_norm_eps"};
  const Spellings epsilon = is_json ? kEpsilon : Spellings{config.definition->gguf_epsilon, ""};
  config.norm_epsilon = settings.positive(epsilon, is_json ? std::optional(1e-6) : std::nullopt);
  config.rope = read_rope(settings, config.head_width, config.context);
  config.attention_bias = settings.boolean({"", "attention_bias"}).value_or(false);
  config.mlp_bias = settings.boolean({"", "mlp_bias"}).value_or(false);
}

void check_activation(const Settings& settings, Activation activation) {
  static const std::map<std::string_view, Activation> kActivations = {
      {"silu", Activation::Silu},
      {"swish", Activation::Silu},
      {"gelu_new", Activation::GeluTanh},
      {"gelu_pytorch_tanh", Activation::GeluTanh},
      {"relu2", Activation::ReluSquared}};
  constexpr Spellings kKey = {"hidden_activation", "hidden_act"};
  const std::optional<std::string> stated = settings.string(kKey);
  if (!stated) return;
  settings.refuse_if(!kActivations.contains(*stated) || kActivations.at(*stated) != activation,
                     fmt::format("the activation '{:.60}'", *stated), kKey);
}

void check_rope(const Settings& settings, const ModelConfig& config) {
  const bool partial = config.rope.width != 0 && config.rope.width != config.head_width;
  settings.refuse_if(partial && !config.definition->partial_rope, "partial RoPE",
                     {"rope.dimension_count", "partial_rotary_factor"});
  if (config.sliding_rope) return;
  constexpr Spellings kKey = {"rope.freq_base_swa", "rope_parameters"};
  const auto by_layer =
      settings.json() != nullptr ? settings.json()->object("rope_parameters") : std::nullopt;
  const bool differs = by_layer
                           ? by_layer->contains("full_attention") || by_layer->contains("sliding_attention")
                           : settings.number({kKey.gguf, ""}).value_or(config.rope.base) != config.rope.base;
  settings.refuse_if(differs, "RoPE that differs between layers", kKey);
}

// What the settings ask for, and the architecture did not take up.
void refuse_the_rest(const Settings& settings, const ModelConfig& config) {
  const auto refuse_number = [&](Spellings key, bool taken, std::string_view feature) {
    settings.refuse_if(!taken && settings.number(key).value_or(0) != 0, feature, key);
  };
  const auto refuse_flag = [&](Spellings key, bool refused, std::string_view feature) {
    settings.refuse_if(settings.boolean(key) == refused, feature, key);
  };
  refuse_number(kExpertCount, config.experts.count > 0, "a mixture of experts");
  refuse_number(kOtherExpertCount, config.experts.count > 0, "a mixture of experts");
  refuse_number({"attention.scale", ""}, config.attention_scale.has_value(), "a custom attention scale");
  refuse_number({"attn_logit_softcapping", "attn_logit_softcapping"}, false, "a cap on attention's scores");
  refuse_number({"final_logit_softcapping", "final_logit_softcapping"}, config.logit_cap > 0,
                "a cap on the logits");
  refuse_flag({"attention.causal", "is_causal"}, false, "bidirectional attention");
  refuse_flag({"", "use_bidirectional_attention"}, true, "bidirectional attention");
  refuse_flag({"", "rope_interleaved"}, true, "interleaved RoPE");
  constexpr Spellings kValueWidth = {"attention.value_length", ""};
  settings.refuse_if(settings.integer(kValueWidth).value_or(config.head_width) != config.head_width,
                     "a value width other than the key width", kValueWidth);

  const auto has = [&](LayerType type) { return std::ranges::count(config.layer_types, type) > 0; };
  const bool has_delta_rule = config.delta_rule.key_heads > 0;
  settings.refuse_if(has(LayerType::Convolution) && (config.taps == 0 || has_delta_rule),
                     "the layer type 'conv'", kLayerTypes);
  settings.refuse_if(has(LayerType::DeltaRule) && !has_delta_rule, "the layer type 'linear_attention'",
                     kLayerTypes);
  check_activation(settings, config.activation);
  check_rope(settings, config);
  if (const std::string method = quantization_method(settings);
      !method.empty() && config.packing == Packing::None) {
    fail("{}: weights quantised with '{:.60}' are not supported; use the unquantised model or a GGUF file",
         settings.origin(), method);
  }
}

ModelConfig read_config(const Settings& settings, const Architecture& architecture, std::string_view name) {
  ModelConfig config = {.architecture = std::string(name), .definition = &architecture};
  read_sizes(settings, config);
  architecture.configure(settings, config);
  refuse_the_rest(settings, config);
  if (std::ranges::count(config.layer_types, LayerType::SlidingAttention) == 0) config.sliding_window = 0;
  return config;
}

}  // namespace

void assume_layer_types(const Settings& settings, ModelConfig& config,
                        const std::function<LayerType(int64_t)>& type_of) {
  if (lists_layer_types(settings)) return;
  for (int64_t layer = 0; layer < config.layers; ++layer) config.layer_types[layer] = type_of(layer);
}

void assume_sliding_period(const Settings& settings, ModelConfig& config, int64_t period) {
  if (config.sliding_window == 0) return;
  period = settings.integer({"attention.sliding_window_pattern", "sliding_window_pattern"}).value_or(period);
  assume_layer_types(settings, config, [&](int64_t layer) {
    return period > 0 && (layer + 1) % period == 0 ? LayerType::Attention : LayerType::SlidingAttention;
  });
}

void read_experts(const Settings& settings, ModelConfig& config) {
  ExpertsConfig& experts = config.experts;
  experts.count = settings.size(kOtherExpertCount, settings.integer(kExpertCount), kMaxExperts);
  experts.used = settings.size({"expert_used_count", "num_experts_per_tok"}, {}, experts.count);
  experts.width = settings.size({"expert_feed_forward_length", "moe_intermediate_size"});
  experts.in_layer.assign(config.layers, true);
  if (experts.width % 8 != 0 || config.width % 8 != 0) {
    fail("{}: experts are {} by {}, but both must be multiples of 8", settings.origin(), experts.width,
         config.width);
  }
}

std::string quantization_method(const Settings& settings) {
  const auto fields =
      settings.json() != nullptr ? settings.json()->object("quantization_config") : std::nullopt;
  return fields ? fields->string("quant_method").value_or("an unnamed method") : "";
}

ModelConfig ModelConfig::from_gguf(const io::Gguf& file) {
  const std::string_view name = file.at("general.architecture").string();
  const Architecture& architecture = find_architecture(name, &Architecture::gguf_names, file.path());
  const Settings settings(file, name);
  ModelConfig config = read_config(settings, architecture, name);
  const Shape& embedding = file.tensors().at("token_embd.weight").shape;
  config.vocabulary = settings.size({"vocab_size", ""}, embedding.empty() ? 0 : embedding.front());
  config.tied_embeddings = file.tensors().find("output.weight") == nullptr;
  return config;
}

ModelConfig ModelConfig::from_json(const std::string& path) {
  const JsonFields whole(path);
  const std::optional<std::string> type = whole.string("model_type");
  if (!type) fail("{}: model_type is missing", path);
  const Architecture& architecture = find_architecture(*type, &Architecture::model_types, path);

  // A model that also sees images keeps most settings of its text apart.
  const JsonFields text = whole.object("text_config").value_or(whole);
  const Settings settings(text.with_defaults(whole).with_defaults(architecture.defaults),
                          architecture.own_keys);
  ModelConfig config = read_config(settings, architecture, architecture.gguf_names.front());
  config.vocabulary = settings.size({"", "vocab_size"});
  // LFM2 has a key of its own.
  config.tied_embeddings = settings.boolean({"", "tie_embedding"})
                               .value_or(settings.boolean({"", "tie_word_embeddings"}).value_or(false));
  return config;
}

}  // namespace rondo
