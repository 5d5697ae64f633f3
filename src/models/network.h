#pragma once

#include "nn/kv_cache.h"

namespace rondo {

// A causal language model with its weights on a device. It comes in two halves, so that the second runs only
// for the tokens whose logits are wanted.
class Network {
 public:
  virtual ~Network() = default;

  // [tokens, width]: everything up to the last point where tokens affect each other.
  virtual Tensor hidden(const nn::TokenBatch& batch, const nn::KvCache& cache) const = 0;

  // Any rows of hidden() -> [rows, vocabulary].
  virtual Tensor logits(const Tensor& hidden) const = 0;
};

}  // namespace rondo
