#include "generate/sampler.h"

#include <algorithm>
#include <random>

#include "rondo/ops.h"

namespace rondo {
namespace {

// Below this, dividing by the temperature could overflow, and the draw is all but greedy.
constexpr double kLowestTemperature = 1e-6;

// Ids outside the vocabulary are left out.
std::vector<uint8_t> flags_for(std::span<const int32_t> tokens, int64_t vocabulary) {
  std::vector<uint8_t> flags(vocabulary);
  for (const int32_t token : tokens) {
    if (token >= 0 && token < vocabulary) flags[token] = 1;
  }
  return flags;
}

// All 64 bits count, and seeds below 2^32 stay distinct.
int32_t fold(uint64_t seed) { return static_cast<int32_t>(seed + (seed >> 32) * 0x9E3779B9U); }

}  // namespace

Sampler::Sampler(int64_t vocabulary, const Device& device)
    : token_(empty({1}, DType::I32, device)),
      position_(empty({1}, DType::I32, device)),
      limits_(empty({2}, DType::I32, device)),
      settings_(empty({1, 5}, DType::F32, device)),
      penalty_(empty({1}, DType::F32, device)),
      seen_(empty({vocabulary}, DType::U8, device)),
      ends_(tensor(flags_for({}, vocabulary), {vocabulary}, device)),
      ring_(empty({kRingSize, 2}, DType::I32, device)) {}

void Sampler::start(std::span<const int32_t> prompt, const Sampling& sampling, int64_t max_tokens,
                    const std::vector<int32_t>& end_tokens) {
  const int64_t vocabulary = seen_.numel();
  const auto position = static_cast<int32_t>(prompt.size() - 1);
  const uint64_t seed = sampling.seed ? *sampling.seed : std::random_device()();
  position_.write<int32_t>({position});
  limits_.write<int32_t>({static_cast<int32_t>(position + max_tokens), fold(seed)});

  const double temperature = sampling.temperature.value_or(1);
  const int64_t top_k = sampling.top_k.value_or(0);
  settings_.write<float>({static_cast<float>(temperature < kLowestTemperature ? 0 : temperature),
                          static_cast<float>(top_k < vocabulary ? top_k : 0),
                          static_cast<float>(sampling.top_p.value_or(1)),
                          static_cast<float>(sampling.min_p.value_or(0)), 0});

  const auto penalty = static_cast<float>(sampling.repeat_penalty.value_or(1));
  penalty_.write<float>({penalty});
  if (penalty != 1) seen_.write(flags_for(prompt, vocabulary));
  if (end_tokens != end_tokens_) ends_.write(flags_for(end_tokens, vocabulary));
  end_tokens_ = end_tokens;
}

std::vector<Sampler::Draw> Sampler::read(int64_t first, int64_t count) const {
  std::vector<Draw> draws(kRingSize);
  ring_.read_bytes(std::as_writable_bytes(std::span(draws)));
  std::rotate(draws.begin(), draws.begin() + first % kRingSize, draws.end());
  draws.resize(count);
  return draws;
}

void Sampler::roll() const { settings_.select(1, 4).copy_(uniform(limits_.slice(0, 1, 2), position_)); }

void Sampler::draw(const Tensor& logits) const {
  const Tensor penalized = where(logits > 0, logits / penalty_, logits * penalty_);
  // A GPU's division is not exact, so without a penalty the stale flags must not choose it.
  const Tensor scores = where((seen_ != 0) & (penalty_ != 1), penalized, logits);
  const auto [choice, logprob] = sample(scores, logits, settings_);

  const Tensor running = position_ >= 0;
  const Tensor slot = where(running, position_ % kRingSize, -1);
  ring_.select(1, 0).index_copy_(0, slot, choice);
  ring_.select(1, 1).index_copy_(0, slot, bitcast(logprob, DType::I32));
  seen_.index_copy_(0, where(running, choice, -1), 1);

  const Tensor next = position_ + 1;
  const Tensor goes_on =
      running & (choice >= 0) & (index_select(ends_, 0, choice) == 0) & (next < limits_.slice(0, 0, 1));
  token_.copy_(choice);
  position_.copy_(where(goes_on, next, -1));
  roll();
}

}  // namespace rondo
