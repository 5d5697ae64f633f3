#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rondo {

namespace io {
class Gguf;
}

// Llama 3's rule for slowing RoPE's low frequencies.
struct Llama3Scaling {
  double factor = 1;
  double low_frequency_factor = 1;
  double high_frequency_factor = 1;
  double original_context = 1;
};

// A model's sizes and settings. Whatever a file says that Rondo would get wrong is refused while reading it.
struct ModelConfig {
  static ModelConfig from_gguf(const io::Gguf& file);
  static ModelConfig from_json(const std::string& path);

  std::string architecture;  // As GGUF names it.
  int64_t vocabulary = 0;
  int64_t layers = 0;
  int64_t width = 0;
  int64_t mlp_width = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  int64_t context = 0;         // What it was trained for.
  int64_t sliding_window = 0;  // Zero if every layer sees the whole context.
  double norm_epsilon = 0;
  double rope_base = 0;
  std::optional<Llama3Scaling> rope_scaling;  // A GGUF file has the tensor `rope_freqs.weight` instead.
  bool tied_embeddings = false;
  bool attention_bias = false;
  bool mlp_bias = false;
};

}  // namespace rondo
