#pragma once

#include <cstdint>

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

}  // namespace rondo
