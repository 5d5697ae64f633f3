#pragma once

#include <string_view>

#include "rondo/ops.h"

namespace rondo {

// The operand in `type`. A number becomes a scalar on `device`, and a tensor stays where it is.
inline Tensor tensor_from(const Operand& x, DType type, const Device& device) {
  return x.is_number() ? full({}, x.number(), type, device) : x.tensor().to(type);
}

// A tensor with the type, shape and device of arithmetic on a and b. It is never computed unless it is read.
// Operands that do not suit each other fail under the name `op`.
Tensor arithmetic_frame(std::string_view op, const Operand& a, const Operand& b);

}  // namespace rondo
