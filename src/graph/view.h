#pragma once

#include <cstdint>
#include <optional>

#include "rondo/shape.h"

namespace rondo {

// Element (i, j, ...) of a view lies at offset + i * strides[0] + j * strides[1] + ..., counted in elements.
// A stride may be zero or negative.
struct View {
  Shape shape;
  Shape strides;
  int64_t offset = 0;

  bool operator==(const View&) const = default;
};

namespace graph {

// Every element of a row-major array, in order.
View row_major(const Shape& shape, int64_t offset = 0);

// Whether the elements follow one another in memory.
bool is_contiguous(const View& view);

// The same elements in the same order, with axes of size 1 dropped and neighbours merged where possible.
View simplified(const View& view);

// The same elements in the same order under another shape, if strides can express that.
std::optional<View> reshaped(const View& view, const Shape& shape);

// The simplified view that gives inner(outer(p)) at each p, where `outer` numbers the elements of the
// simplified view `inner`. Empty if no strides were found that express it.
std::optional<View> composed(const View& outer, const View& inner);

// Whether two views of one array may name the same element. False is certain.
bool may_overlap(const View& a, const View& b);

}  // namespace graph

}  // namespace rondo
