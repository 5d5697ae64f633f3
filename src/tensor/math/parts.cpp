// Views of parts of a tensor, and repetition.
#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "rondo/autograd.h"
#include "rondo/math.h"
#include "tensor/access.h"

namespace rondo {
namespace {

// Each element gathers the gradients of the windows that hold it, so nothing is scattered.
Tensor sum_windows(const Tensor& windows, int axis, int64_t length, int64_t step) {
  const int64_t size = windows.size(-1);
  const Tensor place = arange(length, DType::I32, windows.device()).unsqueeze(1);
  const Tensor back = arange(ceil_div(size, step), DType::I32, windows.device());
  const Tensor window = floor_divide(place, step) - back;
  const Tensor within = place % step + back * step;
  const Tensor flat = movedim(windows, {-1}, {axis + 1}).flatten(axis, axis + 1);
  const Tensor shares = index_select(flat, axis, where(within < size, window * size + within, -1));
  return size > 0 && size <= step ? shares.squeeze(axis + 1) : sum(shares, axis + 1);
}

}  // namespace

Tensor diagonal(const Tensor& x, int64_t offset, int first, int second) {
  first = check_axis("diagonal", x, first);
  second = check_axis("diagonal", x, second);
  if (first == second) fail("diagonal: both axes are {} of {}", first, to_string(x.shape()));
  offset = std::clamp(offset, -x.size(first), x.size(second));
  const Tensor moved = movedim(x, {first, second}, {-2, -1});
  const Tensor corner = moved.slice(offset < 0 ? -2 : -1, std::abs(offset), INT64_MAX);
  View view = TensorAccess::view(corner);
  view.shape.end()[-2] = std::min(corner.size(-2), corner.size(-1));
  view.strides.end()[-2] += view.strides.back();
  view.shape.pop_back();
  view.strides.pop_back();
  return TensorAccess::viewed(corner, std::move(view));
}

Tensor narrow(const Tensor& x, int axis, int64_t start, int64_t length) {
  const int64_t size = x.size(check_axis("narrow", x, axis));
  const int64_t first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first)
    fail("narrow: axis {} of {} has no {} elements from {}", axis, to_string(x.shape()), length, start);
  return x.slice(axis, first, first + length);
}

Tensor movedim(const Tensor& x, const Axes& from, const Axes& to) {
  if (from.size() != to.size()) fail("movedim: cannot move {} axes to {} places", from.size(), to.size());
  Axes order(x.dim(), -1);
  std::vector<bool> moved(x.dim());
  for (size_t i = 0; i < from.size(); ++i) {
    const int axis = check_axis("movedim", x, from[i]);
    int& place = order[check_axis("movedim", x, to[i])];
    if (moved[axis] || place >= 0) fail("movedim: an axis of {} is named twice", to_string(x.shape()));
    moved[axis] = true;
    place = axis;
  }
  for (int axis = 0; axis < x.dim(); ++axis) {
    if (!moved[axis]) *std::ranges::find(order, -1) = axis;
  }
  return x.permute(order);
}

Tensor unfold(const Tensor& x, int axis, int64_t size, int64_t step) {
  axis = check_axis("unfold", x, axis);
  const int64_t length = x.size(axis);
  if (size < 0 || size > length || step < 1)
    fail("unfold: axis {} of {} has no windows of {}, {} apart", axis, to_string(x.shape()), size, step);
  step = std::min(step, length + 1);
  const auto forward = [&] {
    View view = TensorAccess::view(x);
    view.shape.push_back(size);
    view.strides.push_back(view.strides[axis]);
    view.shape[axis] = (length - size) / step + 1;
    view.strides[axis] *= step;
    return std::vector{TensorAccess::viewed(x, std::move(view))};
  };
  const auto rule = [axis, length, step](const Backward& pass) {
    return std::vector{sum_windows(pass.gradients[0], axis, length, step)};
  };
  return custom_gradient("unfold", {x}, Saves::Nothing, forward, rule)[0];
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int axis) {
  const int64_t length = x.size(check_axis("split", x, axis));
  if (size < 0 || (size == 0 && length > 0))
    fail("split: cannot cut axis {} of {} into parts of {}", axis, to_string(x.shape()), size);
  if (size >= length) return {x};
  std::vector<Tensor> parts;
  for (int64_t start = 0; start < length; start += size) parts.push_back(x.slice(axis, start, start + size));
  return parts;
}

std::vector<Tensor> split_with_sizes(const Tensor& x, const Shape& sizes, int axis) {
  const int64_t length = x.size(check_axis("split", x, axis));
  if (std::ranges::any_of(sizes, [&](int64_t size) { return size < 0 || size > length; }) ||
      std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) != length) {
    fail("split: the sizes {} do not make up axis {} of {}", to_string(sizes), axis, to_string(x.shape()));
  }
  std::vector<Tensor> parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(x.slice(axis, start, start + size));
    start += size;
  }
  return parts;
}

std::vector<Tensor> chunk(const Tensor& x, int64_t count, int axis) {
  const int64_t length = x.size(check_axis("chunk", x, axis));
  if (count < 1) fail("chunk: cannot cut {} into {} parts", to_string(x.shape()), count);
  if (length == 0) return std::vector<Tensor>(count, x);
  return split(x, ceil_div(length, std::min(count, length)), axis);
}

std::vector<Tensor> unbind(const Tensor& x, int axis) {
  std::vector<Tensor> parts(x.size(check_axis("unbind", x, axis)));
  for (int64_t i = 0; i < std::ssize(parts); ++i) parts[i] = x.select(axis, i);
  return parts;
}

Tensor repeat(const Tensor& x, const Shape& repeats) {
  if (std::ssize(repeats) < x.dim() || std::ranges::any_of(repeats, [](int64_t count) { return count < 0; }))
    fail("repeat: cannot repeat {} by {}", to_string(x.shape()), to_string(repeats));
  Shape shape = x.shape();
  shape.insert(shape.begin(), repeats.size() - shape.size(), 1);
  Shape single;
  Shape spread;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    single.insert(single.end(), {1, shape[axis]});
    spread.insert(spread.end(), {repeats[axis], shape[axis]});
    shape[axis] = numel({repeats[axis], shape[axis]});
  }
  return x.reshape(single).expand(spread).clone().reshape(shape);
}

Tensor repeat_interleave(const Tensor& x, int64_t repeats, int axis) {
  axis = check_axis("repeat_interleave", x, axis);
  if (repeats < 0) fail("repeat_interleave: cannot repeat {} times", repeats);
  Shape spread = x.shape();
  spread.insert(spread.begin() + axis + 1, repeats);
  return x.unsqueeze(axis + 1).expand(spread).clone().flatten(axis, axis + 1);
}

}  // namespace rondo
