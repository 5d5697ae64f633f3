#pragma once

#include <cstdint>
#include <vector>

#include "graph/view.h"

namespace rondo {

// Where each element of a view lies, in row-major order.
inline std::vector<int64_t> offsets_of(const View& view) {
  std::vector<int64_t> offsets = {view.offset};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    std::vector<int64_t> next;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < view.shape[axis]; ++i) next.push_back(offset + i * view.strides[axis]);
    }
    offsets.swap(next);
  }
  return offsets;
}

}  // namespace rondo
