#pragma once

#include <string_view>

#include "rondo/search.h"

namespace rondo::search {

// Throws unless queries [..., width] and entries [count, width] suit each other and the metric.
void check_vectors(std::string_view op, const Tensor& queries, const Tensor& entries, Metric metric);

// These work along the last axis, which the first two drop.
Tensor squared_lengths(const Tensor& x);
Tensor paired_distances(const Tensor& a, const Tensor& b, Metric metric);  // The sides broadcast.
Tensor unit_rows(const Tensor& x);

// f32 rows with the same cosines, whose products cannot overflow. All but the longest stay as they are.
struct ScaledRows {
  explicit ScaledRows(const Tensor& x);

  Tensor scales;  // [..., 1]: the powers of two that x is multiplied by.
  Tensor rows;
  Tensor lengths;  // [..., 1], and at least kLeastLength.
};

}  // namespace rondo::search
