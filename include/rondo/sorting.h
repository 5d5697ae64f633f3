#pragma once

#include <cstdint>

#include "rondo/tensor.h"

// Operations that order elements, or that group them by an index.
namespace rondo {

// These return x with `source` added. Sums are taken in 32 bits, in an order that is the same on every run.
// An index outside the axis adds nothing.

// Along axis 0: y[index[i, j], j] += source[i, j]. The source may be larger than the index, which uses its
// first elements.
Tensor scatter_add(const Tensor& x, int axis, const Tensor& index, const Tensor& source);
// Along axis 0: y[index[i...], j] += source[i..., j]. The index may have any shape.
Tensor index_add(const Tensor& x, int axis, const Tensor& index, const Tensor& source);

struct Sorted {
  Tensor values;
  Tensor indices;  // i64: where each value was along the axis.
};

// Equal elements keep their order, in either direction. NaN is largest, and the two zeros are equal.
Sorted sort(const Tensor& x, int axis = -1, bool descending = false);
Tensor argsort(const Tensor& x, int axis = -1, bool descending = false);
// The first k elements of the descending order, or of the ascending one.
Sorted topk(const Tensor& x, int64_t k, int axis = -1, bool largest = true);

}  // namespace rondo
