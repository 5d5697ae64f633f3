#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "text/regex.h"

namespace rondo {

// An adapter_config.json that asks for plain LoRA. Any other is refused, naming the setting.
class PeftConfig {
 public:
  explicit PeftConfig(const std::string& path);

  // `module` is as "model.layers.0.self_attn.q_proj".
  double rank(const std::string& module) const { return rank_.of(module); }
  double scale(const std::string& module) const;

  // A number, and the modules that have another.
  struct Patterned {
    double usual = 8;
    std::vector<std::pair<Regex, double>> exceptions;

    double of(const std::string& module) const;
  };

 private:
  Patterned rank_, alpha_;
  bool rank_stabilized_ = false;
};

// The text of such a file. `transposed` is for models that store their matrices as [in, out].
std::string peft_config_text(const std::string& model_name, int64_t rank, double alpha,
                             const std::vector<std::string>& targets, bool transposed);

}  // namespace rondo
