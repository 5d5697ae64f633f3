#pragma once

#include <cstdint>

#include "tensor/inference.h"

namespace rondo::nn {

// What KvCache::Layer::attend gives, but with no cache and with a gradient. The tokens are `sequences` whole
// sequences of one length, one after another.
Tensor attend_densely(const Tensor& query, const Tensor& key, const Tensor& value, int64_t sequences,
                      const PagedScores& scores);

}  // namespace rondo::nn
