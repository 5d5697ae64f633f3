#pragma once

#include <cstdint>

#include "rondo/tensor.h"

// Transforms of any length, from kernels that take short ones with small prime factors. The tensors are f32
// and not empty, and nothing here has a gradient of its own. Each result is multiplied by `scale`.
namespace rondo {

// Whether one kernel on x's device takes a complex transform of this length.
bool fits_one_pass(const Tensor& x, int64_t length);

// Along the second axis of [outer, length, inner, 2].
Tensor complex_transform(const Tensor& x, bool inverse, float scale);
// [rows, length] to [rows, length / 2 + 1, 2], and back.
Tensor real_transform(const Tensor& x, float scale);
Tensor inverse_real_transform(const Tensor& x, int64_t length, float scale);

// [length / 2 + 1, 2]: how often each part of a real signal's term occurs in the whole spectrum. That is
// twice, but once or never for the terms that are their own conjugates.
Tensor spectrum_multiplicity(int64_t length, const Device& device);

}  // namespace rondo
