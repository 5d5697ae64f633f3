#pragma once

#include "rondo/sphere.h"

// The two stages of a transform, as differentiable operations on f32 tensors in the shapes of
// graph/calls/sphere.h.
namespace rondo::sphere {

Tensor legendre_synthesis(const Grid& grid, const Tensor& spectrum);
// Without the quadrature's weights, it is the transpose of the synthesis.
Tensor legendre_analysis(const Grid& grid, const Tensor& terms, bool weighted);

Tensor ring_synthesis(const Grid& grid, const Tensor& terms);
Tensor ring_analysis(const Grid& grid, const Tensor& field);

}  // namespace rondo::sphere
