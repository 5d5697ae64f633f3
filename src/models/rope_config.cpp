#include "models/rope_config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "models/settings.h"

namespace rondo {
namespace {

using Scaling = RopeConfig::Scaling;

constexpr Spellings kRopeBase = {"rope.freq_base", "rope_theta"};
constexpr Spellings kRopeType = {"rope.scaling.type", "rope_type"};
constexpr Spellings kRopeFactor = {"rope.scaling.factor", "factor"};
constexpr Spellings kRopeShare = {"", "partial_rotary_factor"};
constexpr Spellings kOriginalContext = {"rope.scaling.original_context_length",
                                        "original_max_position_embeddings"};

// How much of its speed a pair keeps, from 0 to 1.
double kept_share(const RopeConfig& rope, int64_t pair, double frequency) {
  const double turn = 2 * std::numbers::pi;
  if (rope.scaling == Scaling::Llama3) {
    const double turns = rope.original_context * frequency / turn;
    if (turns >= rope.fast_turns) return 1;
    return turns <= rope.slow_turns ? 0 : (turns - rope.slow_turns) / (rope.fast_turns - rope.slow_turns);
  }
  const auto width = static_cast<double>(rope.width);
  const auto pair_that_makes = [&](double turns) {
    return width / 2 * std::log(rope.original_context / (turns * turn)) / std::log(rope.base);
  };
  const double fast = pair_that_makes(rope.fast_turns);
  const double slow = pair_that_makes(rope.slow_turns);
  const double first = std::max(rope.whole_pairs ? std::floor(fast) : fast, 0.0);
  const double last = std::min(rope.whole_pairs ? std::ceil(slow) : slow, width - 1);
  return 1 -
         std::clamp((static_cast<double>(pair) - first) / (last == first ? 1e-3 : last - first), 0.0, 1.0);
}

void read_yarn(const Settings& settings, RopeConfig& rope) {
  constexpr Spellings kExtrapolation = {"rope.scaling.yarn_ext_factor", "extrapolation_factor"};
  constexpr Spellings kLogMultiplier = {"rope.scaling.yarn_log_multiplier", ""};
  settings.refuse_if(settings.number(kExtrapolation).value_or(1) != 1, "this form of YaRN", kExtrapolation);
  settings.refuse_if(settings.number(kLogMultiplier).value_or(0) != 0, "this form of YaRN", kLogMultiplier);
  settings.refuse_if(rope.base <= 1, "YaRN with a base of 1 or less", kRopeBase);
  rope.scaling = Scaling::Yarn;
  rope.fast_turns = settings.positive({"rope.scaling.yarn_beta_fast", "beta_fast"}, 32);
  rope.slow_turns = settings.positive({"rope.scaling.yarn_beta_slow", "beta_slow"}, 1);
  rope.whole_pairs = settings.boolean({"rope.scaling.yarn_truncate", "truncate"}).value_or(true);

  const auto growth = [&](double rate) { return 1 + 0.1 * rate * std::log(std::max(rope.factor, 1.0)); };
  const double above = settings.number({"", "mscale"}).value_or(0);
  const double below = settings.number({"", "mscale_all_dim"}).value_or(0);
  // GGUF's yarn_attn_factor may hold a config's `attn_factor`, which transformers ignores. So does llama.cpp.
  rope.amplitude = settings.positive({"", "attention_factor"},
                                     above != 0 && below != 0 ? growth(above) / growth(below) : growth(1));
}

std::vector<double> read_divisors(const JsonFields& fields, const std::string& key, int64_t pairs) {
  std::vector<double> divisors = fields.numbers(key);
  if (std::ssize(divisors) != pairs || std::ranges::min(divisors) <= 0)
    fail("{}: {} must hold {} positive numbers", fields.origin(), key, pairs);
  return divisors;
}

void read_long_rope(const Settings& settings, RopeConfig& rope) {
  rope.scaling = Scaling::Long;
  if (settings.json() == nullptr) return;
  rope.short_divisors = read_divisors(*settings.json(), "short_factor", rope.width / 2);
  rope.long_divisors = read_divisors(*settings.json(), "long_factor", rope.width / 2);
  const double growth = std::log(std::max(rope.factor, 1.0)) / std::log(rope.original_context);
  rope.amplitude = settings.positive({"", "attention_factor"}, std::sqrt(1 + growth));
}

// `model` has all settings, and `own` those of RoPE. In GGUF they are the same.
RopeConfig read_rope_from(const Settings& model, const Settings& own, int64_t head_width, int64_t context) {
  RopeConfig rope;
  rope.base = own.positive(kRopeBase, model.positive(kRopeBase, rope.base));
  const double share = std::min(own.positive(kRopeShare, model.positive(kRopeShare, 1)), 2.0);
  rope.width =
      model.size({"rope.dimension_count", ""},
                 std::max<int64_t>(static_cast<int64_t>(share * static_cast<double>(head_width)), 1));
  if (rope.width % 2 != 0 || rope.width > head_width)
    fail("{}: RoPE cannot turn {} of the {} values of a head", model.origin(), rope.width, head_width);
  rope.original_context = model.positive(kOriginalContext, own.positive(kOriginalContext, context));

  // In GGUF a factor alone means linear scaling, and a factor of zero means none.
  const bool is_gguf = model.json() == nullptr;
  std::string type = own.string(kRopeType).value_or(own.string({"", "type"}).value_or(""));
  const double factor = own.number(kRopeFactor).value_or(own.number({"rope.scale_linear", ""}).value_or(0));
  if (is_gguf && (type.empty() || type == "linear")) type = factor == 0 || factor == 1 ? "none" : "linear";

  if (type == "linear") {
    rope.scaling = Scaling::Linear;
    rope.factor = own.positive(kRopeFactor, is_gguf ? std::optional(factor) : std::nullopt);
  } else if (type == "llama3") {
    rope.scaling = Scaling::Llama3;
    rope.factor = own.positive(kRopeFactor);
    rope.slow_turns = own.positive({"", "low_freq_factor"});
    rope.fast_turns = own.positive({"", "high_freq_factor"});
    if (rope.fast_turns < rope.slow_turns)
      fail("{}: high_freq_factor is below low_freq_factor", own.origin());
  } else if (type == "yarn" || type == "longrope" || type == "su") {
    rope.factor = own.positive(kRopeFactor, static_cast<double>(context) / rope.original_context);
    // Early Phi-3 files called LongRoPE YaRN.
    const bool has_lists = !is_gguf && own.json()->contains("long_factor");
    (type == "yarn" && !has_lists ? read_yarn : read_long_rope)(own, rope);
  } else {
    own.refuse_if(!type.empty() && type != "default" && type != "none",
                  fmt::format("RoPE scaling of type '{:.60}'", type), kRopeType);
  }
  rope.amplitude *= own.positive({"rope.scaling.attn_factor", ""}, 1);
  return rope;
}

}  // namespace

std::vector<double> RopeConfig::frequencies(int64_t context) const {
  const int64_t pairs = width / 2;
  const auto& divisors = static_cast<double>(context) > original_context ? long_divisors : short_divisors;
  std::vector<double> all(pairs);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    double& frequency = all[pair] = std::pow(base, -static_cast<double>(pair) / static_cast<double>(pairs));
    if (scaling == Scaling::Linear) frequency /= factor;
    if (scaling == Scaling::Llama3 || scaling == Scaling::Yarn)
      frequency = std::lerp(frequency / factor, frequency, kept_share(*this, pair, frequency));
    if (!divisors.empty()) frequency /= divisors[pair];
  }
  return all;
}

RopeConfig read_rope(const Settings& settings, int64_t head_width, int64_t context) {
  if (settings.json() == nullptr) return read_rope_from(settings, settings, head_width, context);
  std::optional<JsonFields> own = settings.json()->object("rope_scaling");
  if (!own) own = settings.json()->object("rope_parameters");
  if (own && own->contains("full_attention")) own = own->object("full_attention");
  return read_rope_from(settings, own ? Settings(*own) : settings, head_width, context);
}

std::optional<RopeConfig> read_sliding_rope(const Settings& settings, int64_t head_width, int64_t context) {
  constexpr Spellings kSlidingBase = {"rope.freq_base_swa", "rope_local_base_freq"};
  const auto by_layer =
      settings.json() != nullptr ? settings.json()->object("rope_parameters") : std::nullopt;
  if (const auto own = by_layer ? by_layer->object("sliding_attention") : std::nullopt)
    return read_rope_from(Settings(*own), Settings(*own), head_width, context);
  if (!settings.number(kSlidingBase)) return std::nullopt;
  return RopeConfig{.width = head_width, .base = settings.positive(kSlidingBase)};
}

}  // namespace rondo
