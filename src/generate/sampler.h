#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "generate/sampling.h"
#include "rondo/tensor.h"

namespace rondo {

// Where an answer stands, kept on the device, so that a program can draw token after token without the host.
class Sampler {
 public:
  // The most tokens that may be drawn between two calls of read().
  static constexpr int64_t kRingSize = 256;

  struct Draw {
    int32_t token;  // Negative if the logits were not numbers.
    float logprob;
  };

  Sampler(int64_t vocabulary, const Device& device);

  // Begins an answer of at most `max_tokens`. The position is then that of the prompt's last token.
  void start(std::span<const int32_t> prompt, const Sampling& sampling, int64_t max_tokens,
             const std::vector<int32_t>& end_tokens);

  // Waits for the device, and returns `count` draws from the one that follows position `first`.
  std::vector<Draw> read(int64_t first, int64_t count) const;

  // The rest is for programs.

  // The sequence's last token and its position: i32 [1]. The position turns negative when the answer ends, so
  // that further steps are padding, and write nothing.
  const Tensor& token() const { return token_; }
  const Tensor& position() const { return position_; }

  // Picks the random number for the next draw. It depends only on the seed and the position, and so not on
  // how draws are grouped into submissions. Needed once after start(); draw() then keeps it fresh.
  void roll() const;

  // Draws from the logits [1, vocabulary] of the last token, and makes the result the last token.
  void draw(const Tensor& logits) const;

 private:
  Tensor token_, position_;
  Tensor limits_;    // i32 [2]: the position of the last token allowed, and the seed.
  Tensor settings_;  // f32 [1, 5], as `sample` takes them.
  Tensor penalty_;   // f32 [1].
  Tensor seen_;      // u8 [vocabulary]: the tokens so far. Stale while the penalty is one.
  Tensor ends_;      // u8 [vocabulary]: the tokens that end the turn.
  Tensor ring_;      // i32 [kRingSize, 2]: a token and its log-probability's bits, by position.
  std::vector<int32_t> end_tokens_;  // Those in ends_.
};

}  // namespace rondo
