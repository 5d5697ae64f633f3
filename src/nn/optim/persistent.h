#pragma once

#include "rondo/program.h"

// State that outlives a trace, for whatever is first needed in the middle of one. No replay initialises it
// again.
namespace rondo::optim {

// Of a 32-bit type.
Tensor persistent_full(const Shape& shape, double value, DType type, const Device& device);

// A copy of an f32 scalar. Undefined if the present trace has changed the scalar.
Tensor persistent_copy(const Tensor& scalar);

}  // namespace rondo::optim
