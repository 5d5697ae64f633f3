#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace rondo {

class Network;
class Weights;
struct ModelConfig;

struct Architecture {
  std::string_view name;  // As GGUF spells it.
  std::unique_ptr<Network> (*build)(const ModelConfig& config, Weights& weights);
};

// By GGUF's `general.architecture` or transformers' `model_type`. Throws, listing the supported ones after
// `origin`.
const Architecture& find_architecture(std::string_view name, const std::string& origin);

std::unique_ptr<Network> build_llama(const ModelConfig& config, Weights& weights);
std::unique_ptr<Network> build_qwen2(const ModelConfig& config, Weights& weights);
std::unique_ptr<Network> build_qwen3(const ModelConfig& config, Weights& weights);

}  // namespace rondo
