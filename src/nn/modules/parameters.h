#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

#include "base/fail.h"
#include "rondo/module.h"

// What the layers' constructors share.
namespace rondo::nn {

inline Tensor trainable(const Tensor& x) { return x.requires_grad_(); }

// Uniform within 1 / sqrt(fan) of zero, as most weights and biases begin.
inline Tensor fan_uniform(const Shape& shape, int64_t fan) {
  const double bound = fan > 0 ? 1 / std::sqrt(static_cast<double>(fan)) : 0;
  return trainable(init::uniform_(empty(shape), -bound, bound));
}

inline int64_t checked_positive(std::string_view layer, std::string_view name, int64_t value) {
  if (value < 1) fail("{}: {} is {}, but must be positive", layer, name, value);
  return value;
}

inline double checked_chance(std::string_view layer, double p) {
  if (!(p >= 0 && p <= 1)) fail("{}: the chance of dropout is {}, but must be from 0 to 1", layer, p);
  return p;
}

}  // namespace rondo::nn
