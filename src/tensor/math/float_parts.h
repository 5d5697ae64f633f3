#pragma once

#include "rondo/ops.h"

// Functions of f32 tensors that are exact in a float's sign or exponent.
namespace rondo {

// Takes the sign of a zero too. It has no gradient.
Tensor with_sign_of(const Tensor& x, const Tensor& sign);

// A power of two to divide a and b by, so that their squares neither overflow nor vanish. It has no gradient.
Tensor common_scale(const Tensor& a, const Tensor& b);

// The root of a² + b², wherever f32 holds it. Where it is zero, so is its gradient.
Tensor hypotenuse(const Tensor& a, const Tensor& b);

}  // namespace rondo
