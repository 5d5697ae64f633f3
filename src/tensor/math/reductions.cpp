// Reductions over sets of axes.
#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "rondo/autograd.h"
#include "rondo/math.h"
#include "rondo/scan.h"
#include "tensor/access.h"
#include "tensor/widening.h"

namespace rondo {
namespace {

// A tensor with the axes to reduce merged into one.
struct MergedAxes {
  Tensor values;
  int axis = 0;
  Shape result_shape;

  int64_t count() const { return values.size(axis); }
  Tensor finish(const Tensor& reduced) const { return reduced.reshape(result_shape); }
};

// Adjacent axes merge where they are, and others behind the rest. A scalar has the axes 0 and -1.
MergedAxes merge_axes(std::string_view op, const Tensor& x, const Axes& axes, bool keepdim) {
  if (x.dim() == 0) return {merge_axes(op, x.unsqueeze(0), axes, false).values};
  std::vector<bool> chosen(x.dim(), axes.empty());
  for (const int given : axes) {
    const int axis = check_axis(op, x, given);
    if (chosen[axis]) fail("{}: axis {} of {} is named twice", op, axis, to_string(x.shape()));
    chosen[axis] = true;
  }
  Axes order;
  Axes reduced;
  Shape shape;
  for (int axis = 0; axis < x.dim(); ++axis) {
    (chosen[axis] ? reduced : order).push_back(axis);
    if (!chosen[axis] || keepdim) shape.push_back(chosen[axis] ? 1 : x.size(axis));
  }
  if (reduced.size() == 1) return {x, reduced[0], shape};
  if (reduced.back() - reduced.front() + 1 == std::ssize(reduced))
    return {x.flatten(reduced.front(), reduced.back()), reduced.front(), shape};
  const int last = static_cast<int>(order.size());
  order.insert(order.end(), reduced.begin(), reduced.end());
  return {x.permute(order).flatten(last), last, shape};
}

Tensor reduce_axes(std::string_view op, Tensor (*reduce)(const Tensor&, int, bool), const Tensor& x,
                   const Axes& axes, bool keepdim) {
  const MergedAxes merged = merge_axes(op, x, axes, keepdim);
  return merged.finish(reduce(merged.values, merged.axis, false));
}

// A root of a sum. Its slope at zero is infinite, and is taken to be zero.
Tensor root_of_sum(const Tensor& total, double order) {
  const Tensor is_zero = total < 0x1p-126;  // A GPU may find a subnormal above zero, and yet its root zero.
  return where(is_zero, 0, power(where(is_zero, 1, total), 1 / order));
}

Tensor norm_along(const Tensor& x, double order, int axis) {
  if (order == 0) return sum(sign(abs(x)), axis);
  if (order == 1) return sum(abs(x), axis);
  if (order == 2) return root_of_sum(sum(x * x, axis), 2);
  if (std::isinf(order)) return order > 0 ? amax(abs(x), axis) : amin(abs(x), axis);
  if (order < 0) return power(sum(power(abs(x), order), axis), 1 / order);
  const Tensor is_zero = x == 0;
  return root_of_sum(sum(where(is_zero, 0, power(where(is_zero, 1, abs(x)), order)), axis), order);
}

Tensor variance_in_f32(std::string_view op, const Tensor& x, const Axes& axes, double correction,
                       bool keepdim) {
  check_float(op, x);
  const MergedAxes merged = merge_axes(op, widen(x), axes, keepdim);
  const Tensor centred = merged.values - mean(merged.values, merged.axis, true);
  const double freedom = std::max(static_cast<double>(merged.count()) - correction, 0.0);
  return merged.finish(sum(centred * centred, merged.axis) / freedom);
}

Extremes extremes(std::string_view op, const Tensor& x, int axis, bool keepdim, bool largest) {
  const MergedAxes merged = merge_axes(op, x, {axis}, keepdim);
  axis = merged.axis;
  const int64_t count = merged.count();
  if (count == 0) fail("{}: axis {} of {} is empty", op, axis, to_string(x.shape()));
  const Tensor index = largest ? argmax(merged.values, axis, true) : argmin(merged.values, axis, true);
  const auto forward = [&] {
    return std::vector{largest ? amax(merged.values, axis, true) : amin(merged.values, axis, true)};
  };
  const auto rule = [index, axis, count](const Backward& pass) {
    Shape along(index.dim(), 1);
    along[axis] = count;
    const Tensor places = arange(count, DType::I64, index.device()).reshape(along);
    return std::vector{where(places == index, pass.gradients[0], 0)};
  };
  const Tensor values = custom_gradient(op, {merged.values}, Saves::Nothing, forward, rule)[0];
  return {merged.finish(values), merged.finish(index.clone())};
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keepdim) {
  return reduce_axes("sum", sum, x, axes, keepdim);
}
Tensor mean(const Tensor& x, const Axes& axes, bool keepdim) {
  return reduce_axes("mean", mean, x, axes, keepdim);
}
Tensor amax(const Tensor& x, const Axes& axes, bool keepdim) {
  return reduce_axes("amax", amax, x, axes, keepdim);
}
Tensor amin(const Tensor& x, const Axes& axes, bool keepdim) {
  return reduce_axes("amin", amin, x, axes, keepdim);
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdim) {
  const MergedAxes merged = merge_axes("prod", x, axes, keepdim);
  if (merged.count() == 0) return merged.finish(sum(merged.values, merged.axis) + 1);
  return merged.finish(cumprod(merged.values, merged.axis).select(merged.axis, -1).clone());
}

Tensor any(const Tensor& x, const Axes& axes, bool keepdim) {
  return reduce_axes("any", sum, x.to(DType::Bool), axes, keepdim) != 0;
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdim) {
  return reduce_axes("all", sum, logical_not(x), axes, keepdim) == 0;
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdim) {
  const MergedAxes merged = merge_axes("logsumexp", widen(x), axes, keepdim);
  if (merged.count() == 0) return merged.finish(log(sum(merged.values, merged.axis))).to(float_type_of(x));
  const Tensor largest = amax(merged.values.detach(), merged.axis, true);
  const Tensor shift = where(isinf(largest), 0, largest);
  return merged.finish(log(sum(exp(merged.values - shift), merged.axis, true)) + shift).to(float_type_of(x));
}

Tensor var(const Tensor& x, const Axes& axes, double correction, bool keepdim) {
  return variance_in_f32("var", x, axes, correction, keepdim).to(x.dtype());
}

Tensor stddev(const Tensor& x, const Axes& axes, double correction, bool keepdim) {
  return root_of_sum(variance_in_f32("std", x, axes, correction, keepdim), 2).to(x.dtype());
}

Tensor vector_norm(const Tensor& x, double order, const Axes& axes, bool keepdim) {
  check_float("norm", x);
  const MergedAxes merged = merge_axes("norm", widen(x), axes, keepdim);
  return merged.finish(norm_along(merged.values, order, merged.axis)).to(x.dtype());
}

Extremes max(const Tensor& x, int axis, bool keepdim) { return extremes("max", x, axis, keepdim, true); }
Extremes min(const Tensor& x, int axis, bool keepdim) { return extremes("min", x, axis, keepdim, false); }

Tensor argmin(const Tensor& x, int axis, bool keepdim) {
  if (x.size(check_axis("argmin", x, axis)) == 0)
    fail("argmin: axis {} of {} is empty", axis, to_string(x.shape()));
  return argmax(is_float(x.dtype()) ? -x.detach() : ~x, axis, keepdim);
}

}  // namespace rondo
