#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "generate/engine.h"

namespace rondo {

namespace encoders {
class Files;
}

// Runs one request at a time on a T5 model: the encoder once, and then the decoder's recorded step for each
// token of the answer.
class T5Engine {
 public:
  // The context limits the prompt, and the answer, each on its own.
  T5Engine(const encoders::Files& files, const LoadOptions& options);
  T5Engine(T5Engine&&) noexcept;
  T5Engine& operator=(T5Engine&&) noexcept;
  ~T5Engine();

  const Device& device() const;
  int64_t vocabulary() const;
  int64_t context() const;
  int64_t trained_context() const;

  // As Engine::generate. `prompt` has its special tokens, and a repeat penalty counts only the answer.
  Generation generate(std::span<const int32_t> prompt, const TokenRequest& request);

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace rondo
