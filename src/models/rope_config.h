#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace rondo {

class Settings;

// How fast each pair of a head turns with the position.
struct RopeConfig {
  enum class Scaling : uint8_t {
    None,
    Linear,
    // These two keep the speed of waves that fit the original context `fast_turns` times, slow those that fit
    // it only `slow_turns` times by the whole factor, and blend the rest.
    Llama3,
    Yarn,
    Long,  // A divisor for each pair, from one list within the original context and another beyond it.
  };

  int64_t width = 0;  // How much of each head turns. Zero for a model without RoPE.
  double base = 10000;
  Scaling scaling = Scaling::None;
  double factor = 1;
  double original_context = 1;
  double slow_turns = 1, fast_turns = 32;
  bool whole_pairs = true;  // YaRN's blend starts and ends at whole pairs.
  double amplitude = 1;     // Multiplies the cosines and the sines.
  // A GGUF file has tensors for these, and for Llama 3's scaling.
  std::vector<double> short_divisors, long_divisors;

  // In radians a token, for a model that runs with `context` tokens.
  std::vector<double> frequencies(int64_t context) const;
};

// That of the layers that see the whole context, where others differ. `context` is the trained one.
RopeConfig read_rope(const Settings& settings, int64_t head_width, int64_t context);

// That of the layers with a sliding window, if the settings give them one of their own.
std::optional<RopeConfig> read_sliding_rope(const Settings& settings, int64_t head_width, int64_t context);

}  // namespace rondo
