#pragma once

#include "rondo/tensor.h"

// Recurrences along an axis. They run in 32 bits, and round only their results to a narrower float type.
namespace rondo {

// h[t] = a[t] * h[t - 1] + x[t] for each t along `axis`, or with h[t + 1] if `reverse`. `a` and `x`
// broadcast, and `axis` is one of the result's. `state` is the h before the first step: it broadcasts to the
// result's shape without that axis, and is zero if undefined. The state for the next call is h.select(axis,
// reverse ? 0 : -1).
//
// Steps are taken in groups, so the product of `a` over any run of steps should be finite.
Tensor linear_scan(const Tensor& a, const Tensor& x, int axis, const Tensor& state = {},
                   bool reverse = false);

// Running sums and products. Integers and bool give i64, exactly until they wrap at 32 bits.
Tensor cumsum(const Tensor& x, int axis);
Tensor cumprod(const Tensor& x, int axis);

}  // namespace rondo
