#include "models/config.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "io/gguf.h"
#include "models/architectures.h"
#include "models/json_fields.h"

namespace rondo {
namespace {

constexpr int64_t kMaxLayers = 1024;
constexpr int64_t kMaxSize = 1 << 24;  // The product of any two is far from overflowing.
constexpr int64_t kMaxHeadWidth = 256;
constexpr double kDefaultRopeBase = 10000;

// A GGUF file's keys below its architecture's name, read as JsonFields reads a configuration.
class GgufFields {
 public:
  GgufFields(const io::Gguf& file, const std::string& architecture)
      : file_(file), prefix_(architecture + ".") {}

  const std::string& origin() const { return file_.path(); }

  std::optional<bool> boolean(const std::string& key) const {
    return get<bool>(key, &io::GgufValue::boolean);
  }
  std::optional<double> number(const std::string& key) const {
    return get<double>(key, &io::GgufValue::number);
  }
  std::optional<std::string> string(const std::string& key) const {
    return get<std::string>(key, &io::GgufValue::string);
  }

  // A size may be listed for each layer.
  std::optional<int64_t> integer(const std::string& key) const {
    const io::GgufValue* value = file_.find(prefix_ + key);
    if (value == nullptr) return std::nullopt;
    if (!value->is_array()) return value->integer();
    const std::vector<int64_t> sizes = value->integers();
    if (sizes.empty() || std::ranges::min(sizes) != std::ranges::max(sizes)) {
      fail("{}: {} differs between layers, which is not supported", origin(), key);
    }
    return sizes.front();
  }

 private:
  template <typename T, typename Read>
  std::optional<T> get(const std::string& key, Read read) const {
    const io::GgufValue* value = file_.find(prefix_ + key);
    return value != nullptr ? std::optional<T>((value->*read)()) : std::nullopt;
  }

  const io::Gguf& file_;
  std::string prefix_;
};

template <typename Fields>
int64_t read_size(const Fields& fields, const std::string& key, std::optional<int64_t> fallback = {},
                  int64_t limit = kMaxSize) {
  const std::optional<int64_t> stated = fields.integer(key);
  if (!stated && !fallback) fail("{}: {} is missing", fields.origin(), key);
  const int64_t size = stated ? *stated : *fallback;
  if (size < 1 || size > limit)
    fail("{}: {} is {}, but must be from 1 to {}", fields.origin(), key, size, limit);
  return size;
}

template <typename Fields>
double read_positive(const Fields& fields, const std::string& key, std::optional<double> fallback = {}) {
  const std::optional<double> stated = fields.number(key);
  if (!stated && !fallback) fail("{}: {} is missing", fields.origin(), key);
  const double value = stated ? *stated : *fallback;
  if (!std::isfinite(value) || value <= 0)
    fail("{}: {} is {}, but must be positive", fields.origin(), key, value);
  return value;
}

template <typename Fields>
void refuse_if(bool present, const Fields& fields, std::string_view feature, std::string_view key) {
  if (present) fail("{}: {} is not supported (see {})", fields.origin(), feature, key);
}

void check_heads(const ModelConfig& config, const std::string& origin) {
  if (config.heads % config.kv_heads != 0) {
    fail("{}: {} attention heads cannot share {} key/value heads evenly", origin, config.heads,
         config.kv_heads);
  }
  if (config.head_width % 8 != 0 || config.head_width > kMaxHeadWidth) {
    fail("{}: heads are {} wide, but must be a multiple of 8 up to {}", origin, config.head_width,
         kMaxHeadWidth);
  }
}

void refuse_unsupported(const GgufFields& fields, int64_t head_width) {
  refuse_if(fields.integer("expert_count").value_or(0) != 0, fields, "a mixture of experts", "expert_count");
  refuse_if(!fields.boolean("attention.causal").value_or(true), fields, "bidirectional attention",
            "attention.causal");
  refuse_if(fields.number("attention.scale").value_or(0) != 0, fields, "a custom attention scale",
            "attention.scale");
  refuse_if(fields.integer("attention.value_length").value_or(head_width) != head_width, fields,
            "a value width other than the key width", "attention.value_length");
  refuse_if(fields.integer("rope.dimension_count").value_or(head_width) != head_width, fields, "partial RoPE",
            "rope.dimension_count");

  // A factor alone means linear scaling, and a factor of zero means none.
  const std::string scaling = fields.string("rope.scaling.type").value_or("linear");
  const double factor =
      fields.number("rope.scaling.factor").value_or(fields.number("rope.scale_linear").value_or(0));
  const bool unscaled = scaling == "none" || (scaling == "linear" && (factor == 0 || factor == 1));
  refuse_if(!unscaled, fields, fmt::format("RoPE scaling of type '{}'", scaling), "rope.scaling");
  refuse_if(fields.number("rope.scaling.attn_factor").value_or(1) != 1, fields, "a RoPE attention factor",
            "rope.scaling.attn_factor");
}

void refuse_unsupported(const JsonFields& fields) {
  const std::string activation = fields.string("hidden_act").value_or("silu");
  refuse_if(activation != "silu" && activation != "swish", fields,
            fmt::format("the activation '{}'", activation), "hidden_act");
  for (const char* key : {"num_experts", "num_local_experts"}) {
    refuse_if(fields.integer(key).value_or(0) != 0, fields, "a mixture of experts", key);
  }
  refuse_if(!fields.boolean("is_causal").value_or(true), fields, "bidirectional attention", "is_causal");
  refuse_if(fields.boolean("rope_interleaved").value_or(false), fields, "interleaved RoPE",
            "rope_interleaved");
  refuse_if(fields.number("partial_rotary_factor").value_or(1) != 1, fields, "partial RoPE",
            "partial_rotary_factor");
  if (const auto quantization = fields.object("quantization_config")) {
    fail("{}: weights quantised with '{}' are not supported; use the unquantised model or a GGUF file",
         fields.origin(), quantization->string("quant_method").value_or("an unnamed method"));
  }
}

void read_rope(const JsonFields& fields, ModelConfig& config) {
  config.rope_base = read_positive(fields, "rope_theta", kDefaultRopeBase);
  std::optional<JsonFields> rope = fields.object("rope_scaling");
  if (!rope) rope = fields.object("rope_parameters");
  if (!rope) return;

  config.rope_base = read_positive(*rope, "rope_theta", config.rope_base);
  refuse_if(rope->contains("full_attention"), *rope, "RoPE that differs between layers", "full_attention");
  refuse_if(rope->number("partial_rotary_factor").value_or(1) != 1, *rope, "partial RoPE",
            "partial_rotary_factor");
  const std::string type = rope->string("rope_type").value_or(rope->string("type").value_or("default"));
  if (type == "default") return;
  refuse_if(type != "llama3", *rope, fmt::format("RoPE scaling of type '{}'", type), "rope_type");

  const Llama3Scaling scaling{
      .factor = read_positive(*rope, "factor"),
      .low_frequency_factor = read_positive(*rope, "low_freq_factor"),
      .high_frequency_factor = read_positive(*rope, "high_freq_factor"),
      .original_context = read_positive(*rope, "original_max_position_embeddings", config.context),
  };
  if (scaling.high_frequency_factor < scaling.low_frequency_factor) {
    fail("{}: high_freq_factor is below low_freq_factor", rope->origin());
  }
  config.rope_scaling = scaling;
}

// Follows the configuration classes of transformers, where a missing window is 4096 and a null one is none.
int64_t read_sliding_window(const JsonFields& fields, const std::string& model_type, int64_t layers) {
  const std::vector<std::string> layer_types = fields.strings("layer_types");
  bool slides = model_type == "mistral";
  if (layer_types.empty() && fields.boolean("use_sliding_window").value_or(false)) {
    slides |= fields.integer("max_window_layers").value_or(28) < layers;
  }
  for (const std::string& type : layer_types) {
    if (type == "full_attention") continue;
    refuse_if(type != "sliding_attention", fields, fmt::format("the layer type '{}'", type), "layer_types");
    slides = true;
  }
  if (!slides) return 0;
  return fields.contains("sliding_window")
             ? std::max<int64_t>(fields.integer("sliding_window").value_or(0), 0)
             : 4096;
}

}  // namespace

ModelConfig ModelConfig::from_gguf(const io::Gguf& file) {
  ModelConfig config;
  config.architecture = find_architecture(file.at("general.architecture").string(), file.path()).name;
  const GgufFields fields(file, config.architecture);

  config.layers = read_size(fields, "block_count", {}, kMaxLayers);
  config.width = read_size(fields, "embedding_length");
  config.heads = read_size(fields, "attention.head_count");
  config.kv_heads = read_size(fields, "attention.head_count_kv", config.heads);
  config.head_width = read_size(fields, "attention.key_length", config.width / config.heads);
  refuse_unsupported(fields, config.head_width);
  check_heads(config, file.path());
  config.mlp_width = read_size(fields, "feed_forward_length");
  config.context = read_size(fields, "context_length", {}, INT32_MAX);
  config.sliding_window = std::max<int64_t>(fields.integer("attention.sliding_window").value_or(0), 0);
  config.norm_epsilon = read_positive(fields, "attention.layer_norm_rms_epsilon");
  config.rope_base = read_positive(fields, "rope.freq_base", kDefaultRopeBase);

  const Shape& embedding = file.tensors().at("token_embd.weight").shape;
  config.vocabulary = read_size(fields, "vocab_size", embedding.empty() ? 0 : embedding.front());
  config.tied_embeddings = file.tensors().find("output.weight") == nullptr;
  return config;
}

ModelConfig ModelConfig::from_json(const std::string& path) {
  const JsonFields fields(path);
  const std::optional<std::string> type = fields.string("model_type");
  if (!type) fail("{}: model_type is missing", path);

  ModelConfig config;
  config.architecture = find_architecture(*type, path).name;
  refuse_unsupported(fields);
  config.vocabulary = read_size(fields, "vocab_size");
  config.layers = read_size(fields, "num_hidden_layers", {}, kMaxLayers);
  config.width = read_size(fields, "hidden_size");
  config.mlp_width = read_size(fields, "intermediate_size");
  config.heads = read_size(fields, "num_attention_heads");
  config.kv_heads = read_size(fields, "num_key_value_heads", config.heads);
  config.head_width = read_size(fields, "head_dim", *type == "qwen3" ? 128 : config.width / config.heads);
  check_heads(config, path);
  config.context = read_size(fields, "max_position_embeddings", 2048, INT32_MAX);
  config.sliding_window = read_sliding_window(fields, *type, config.layers);
  config.norm_epsilon = read_positive(fields, "rms_norm_eps", 1e-6);
  read_rope(fields, config);
  config.tied_embeddings = fields.boolean("tie_word_embeddings").value_or(false);
  config.attention_bias = fields.boolean("attention_bias").value_or(false);
  config.mlp_bias = fields.boolean("mlp_bias").value_or(false);
  return config;
}

}  // namespace rondo
