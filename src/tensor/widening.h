#pragma once

#include "rondo/tensor.h"

// Composed operations compute in f32, and round once.
namespace rondo {

// An undefined tensor stays so.
inline Tensor widen(const Tensor& x) { return x.defined() ? x.to(DType::F32) : x; }

// The type of a float function of x.
inline DType float_type_of(const Tensor& x) { return is_float(x.dtype()) ? x.dtype() : DType::F32; }

}  // namespace rondo
