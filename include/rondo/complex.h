#pragma once

#include "rondo/tensor.h"

// Element-wise work on complex tensors: float ones with a last axis of 2, for the real and the imaginary
// part. Sums, differences and products with real numbers are the ordinary ones.
namespace rondo {

Tensor make_complex(const Tensor& real, const Tensor& imaginary);
Tensor conj(const Tensor& z);
Tensor complex_multiply(const Tensor& a, const Tensor& b);
Tensor complex_divide(const Tensor& a, const Tensor& b);

// These give real tensors, whose gradient is zero at zero.
Tensor complex_abs(const Tensor& z);
Tensor angle(const Tensor& z);

}  // namespace rondo
