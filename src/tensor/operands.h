#pragma once

#include "rondo/ops.h"

namespace rondo {

// The operand in `type`. A number becomes a scalar on `device`, and a tensor stays where it is.
inline Tensor tensor_from(const Operand& x, DType type, const Device& device) {
  return x.is_number() ? full({}, x.number(), type, device) : x.tensor().to(type);
}

}  // namespace rondo
