#include "graph/view.h"

#include <algorithm>
#include <cstdlib>

namespace rondo::graph {
namespace {

struct Interval {
  int64_t low = 0;
  int64_t high = 0;

  void extend(int64_t distance) { (distance < 0 ? low : high) += distance; }
  bool meets(const Interval& other) const { return low <= other.high && other.low <= high; }
};

// The least and greatest offset, leaving out axes whose stride is a multiple of a nonzero `period`.
Interval extent(const View& view, int64_t period = 0) {
  Interval offsets{view.offset, view.offset};
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (period == 0 || view.strides[axis] % period != 0)
      offsets.extend((view.shape[axis] - 1) * view.strides[axis]);
  }
  return offsets;
}

// An interval that holds every offset modulo `period`.
Interval residues(const View& view, int64_t period) {
  const Interval offsets = extent(view, period);
  const int64_t low = (offsets.low % period + period) % period;
  const int64_t high = low + offsets.high - offsets.low;
  return high < period ? Interval{low, high} : Interval{0, period - 1};
}

}  // namespace

View row_major(const Shape& shape, int64_t offset) {
  View view{shape, Shape(shape.size()), offset};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    view.strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return view;
}

bool is_contiguous(const View& view) {
  if (std::ranges::find(view.shape, 0) != view.shape.end()) return true;
  int64_t stride = 1;
  for (size_t axis = view.shape.size(); axis-- > 0;) {
    if (view.shape[axis] != 1 && view.strides[axis] != stride) return false;
    stride *= view.shape[axis];
  }
  return true;
}

View simplified(const View& view) {
  View result{.offset = view.offset};
  result.shape.reserve(view.shape.size());
  result.strides.reserve(view.shape.size());
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    const int64_t size = view.shape[axis];
    const int64_t stride = view.strides[axis];
    if (size == 1) continue;
    if (!result.shape.empty() && result.strides.back() == size * stride) {
      result.shape.back() *= size;
      result.strides.back() = stride;
    } else {
      result.shape.push_back(size);
      result.strides.push_back(stride);
    }
  }
  return result;
}

std::optional<View> reshaped(const View& view, const Shape& shape) {
  if (is_contiguous(view)) return row_major(shape, view.offset);
  View runs = simplified(view);
  View result{shape, Shape(shape.size(), 1), view.offset};
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (runs.shape.back() % shape[axis] != 0) return std::nullopt;
    result.strides[axis] = runs.strides.back();
    runs.shape.back() /= shape[axis];
    runs.strides.back() *= shape[axis];
    if (runs.shape.back() == 1) {
      runs.shape.pop_back();
      runs.strides.pop_back();
    }
  }
  return result;
}

// Each outer axis is cut into pieces that move one inner coordinate. The result holds if no coordinate leaves
// its axis, since nothing then carries into the next.
std::optional<View> composed(const View& outer, const View& inner) {
  const size_t rank = inner.shape.size();
  const Shape weights = row_major(inner.shape).strides;
  View result{.offset = inner.offset};
  std::vector<Interval> coordinates(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t first = outer.offset / weights[axis] % inner.shape[axis];
    coordinates[axis] = {first, first};
    result.offset += first * inner.strides[axis];
  }

  for (size_t outer_axis = outer.shape.size(); outer_axis-- > 0;) {
    int64_t size = outer.shape[outer_axis];
    int64_t stride = outer.strides[outer_axis];
    if (stride == 0) {
      result.shape.push_back(size);
      result.strides.push_back(0);
      continue;
    }
    while (size > 1) {
      size_t axis = 0;
      while (weights[axis] > std::abs(stride)) ++axis;
      if (stride % weights[axis] != 0) return std::nullopt;
      const int64_t step = stride / weights[axis];
      int64_t piece = size;
      if (std::abs(step) * (size - 1) >= inner.shape[axis]) {
        piece = inner.shape[axis] / std::abs(step);
        if (piece < 2 || size % piece != 0) return std::nullopt;
      }
      coordinates[axis].extend(step * (piece - 1));
      result.shape.push_back(piece);
      result.strides.push_back(step * inner.strides[axis]);
      size /= piece;
      stride *= piece;
    }
  }

  for (size_t axis = 0; axis < rank; ++axis) {
    if (coordinates[axis].low < 0 || coordinates[axis].high >= inner.shape[axis]) return std::nullopt;
  }
  std::ranges::reverse(result.shape);
  std::ranges::reverse(result.strides);
  return simplified(result);
}

bool may_overlap(const View& a, const View& b) {
  if (!extent(a).meets(extent(b))) return false;
  // Ranges of columns interleave in memory, but are apart modulo the row's length.
  return std::ranges::all_of(a.strides, [&](int64_t stride) {
    const int64_t period = std::abs(stride);
    return period < 2 || residues(a, period).meets(residues(b, period));
  });
}

}  // namespace rondo::graph
