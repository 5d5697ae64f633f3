#include "models/lora/peft_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "io/json.h"

namespace rondo {
namespace {

// These are read below, only say which tensors the file holds, or matter only to training. Any other setting
// must be switched off, so that variants which PEFT gains later are refused too.
constexpr auto kPlainLoraKeys = std::to_array<std::string_view>({"alpha_pattern",
                                                                 "auto_mapping",
                                                                 "base_model_name_or_path",
                                                                 "ensure_weight_tying",
                                                                 "eva_config",
                                                                 "exclude_modules",
                                                                 "fan_in_fan_out",
                                                                 "inference_mode",
                                                                 "layers_pattern",
                                                                 "layers_to_transform",
                                                                 "lora_alpha",
                                                                 "lora_dropout",
                                                                 "megatron_core",
                                                                 "peft_type",
                                                                 "peft_version",
                                                                 "qalora_group_size",
                                                                 "r",
                                                                 "rank_pattern",
                                                                 "revision",
                                                                 "runtime_config",
                                                                 "target_modules",
                                                                 "task_type",
                                                                 "use_rslora"});

bool keeps_lora_plain(const std::string& key, const nlohmann::json& value) {
  if (std::ranges::count(kPlainLoraKeys, key) > 0 || value.empty() || value == false) return true;
  if (key == "bias") return value == "none";
  // The others, such as PiSSA, also change the model's own weights.
  return key == "init_lora_weights" &&
         (value == true || value == "gaussian" || value == "eva" || value == "orthogonal" || value == "nora");
}

PeftConfig::Patterned read_patterned(const nlohmann::json& config, const std::string& path,
                                     const std::string& key, const std::string& pattern_key) {
  const auto number = [&](const nlohmann::json& value, const std::string& name) {
    if (!value.is_number()) fail("{}: {} must be a number, not {:.60}", path, name, value.dump());
    return value.get<double>();
  };
  PeftConfig::Patterned result;
  if (config.contains(key)) result.usual = number(config[key], key);
  if (!config.contains(pattern_key) || config[pattern_key].is_null()) return result;
  if (!config[pattern_key].is_object()) fail("{}: {} must be an object", path, pattern_key);
  for (const auto& entry : config[pattern_key].items()) {
    const double value = number(entry.value(), "each value of " + pattern_key);
    try {
      result.exceptions.emplace_back(Regex(fmt::format(R"(^(.*\.)?({})$)", entry.key())), value);
    } catch (const Error& error) {
      fail("{}: {}: {}", path, pattern_key, error.what());
    }
  }
  return result;
}

}  // namespace

PeftConfig::PeftConfig(const std::string& path) {
  const nlohmann::json config = io::read_json(path);
  if (!config.is_object() || !config.contains("peft_type")) fail("{}: peft_type is missing", path);
  if (config["peft_type"] != "LORA")
    fail("{}: peft_type is {:.60}, but only LORA is supported", path, config["peft_type"].dump());
  for (const auto& entry : config.items()) {
    if (!keeps_lora_plain(entry.key(), entry.value()))
      fail("{}: {:.60} = {:.60} is not supported; only plain LoRA is", path, entry.key(),
           entry.value().dump());
  }
  rank_ = read_patterned(config, path, "r", "rank_pattern");
  alpha_ = read_patterned(config, path, "lora_alpha", "alpha_pattern");
  if (config.contains("use_rslora")) {
    if (!config["use_rslora"].is_boolean()) fail("{}: use_rslora must be true or false", path);
    rank_stabilized_ = config["use_rslora"].get<bool>();
  }
}

// PEFT saves the patterns sorted, as they are here, and takes the first that matches.
double PeftConfig::Patterned::of(const std::string& module) const {
  for (const auto& [pattern, value] : exceptions)
    if (pattern.find(module)) return value;
  return usual;
}

double PeftConfig::scale(const std::string& module) const {
  return alpha_.of(module) / (rank_stabilized_ ? std::sqrt(rank(module)) : rank(module));
}

std::string peft_config_text(const std::string& model_name, int64_t rank, double alpha,
                             const std::vector<std::string>& targets, bool transposed) {
  nlohmann::json config = {{"peft_type", "LORA"},
                           {"task_type", "CAUSAL_LM"},
                           {"base_model_name_or_path", model_name},
                           {"r", rank},
                           {"lora_alpha", alpha},
                           {"lora_dropout", 0.0},
                           {"bias", "none"},
                           {"target_modules", targets},
                           {"fan_in_fan_out", transposed},
                           {"inference_mode", true}};
  // Some readers insist on an integer.
  if (std::abs(alpha - std::round(alpha)) < 1e-12 * alpha) config["lora_alpha"] = std::llround(alpha);
  return config.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace rondo
