#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "rondo/ops.h"
#include "tensor/access.h"
#include "tensor/autograd/differentiable.h"
#include "tensor/autograd/record.h"

namespace rondo {
namespace {

const Shape kNoAxes;

}  // namespace

DType Tensor::dtype() const { return TensorAccess::impl(*this).storage->type(); }
const Device& Tensor::device() const { return TensorAccess::impl(*this).storage->device(); }
const Shape& Tensor::shape() const { return defined() ? impl_->view.shape : kNoAxes; }
const Shape& Tensor::strides() const { return defined() ? impl_->view.strides : kNoAxes; }
int64_t Tensor::size(int axis) const { return shape()[check_axis("size", *this, axis)]; }
int64_t Tensor::numel() const { return rondo::numel(shape()); }
bool Tensor::is_contiguous() const { return graph::is_contiguous(TensorAccess::impl(*this).view); }

Tensor Tensor::reshape(Shape shape) const {
  Shape sizes = shape;
  if (const auto unknown = std::ranges::find(sizes, -1); unknown != sizes.end()) {
    *unknown = 1;
    const int64_t known = rondo::numel(sizes);
    if (known == 0) fail("reshape: any size would fit the -1 in {}", to_string(shape));
    *unknown = numel() / known;
  }
  if (rondo::numel(sizes) != numel())
    fail("reshape: cannot make {} from {}", to_string(shape), to_string(this->shape()));
  if (auto view = graph::reshaped(TensorAccess::impl(*this).view, sizes))
    return TensorAccess::viewed(*this, std::move(*view));
  return clone().reshape(std::move(sizes));
}

Tensor Tensor::flatten(int first, int last) const {
  if (dim() == 0) return reshape({1});
  const int begin = check_axis("flatten", *this, first);
  const int end = check_axis("flatten", *this, last) + 1;
  if (begin >= end) fail("flatten: axis {} comes after axis {} in shape {}", first, last, to_string(shape()));
  Shape sizes = shape();
  sizes[begin] = rondo::numel({sizes.begin() + begin, sizes.begin() + end});
  sizes.erase(sizes.begin() + begin + 1, sizes.begin() + end);
  return reshape(std::move(sizes));
}

Tensor Tensor::permute(const std::vector<int>& axes) const {
  View view = TensorAccess::view(*this);
  std::vector<bool> taken(dim());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = check_axis("permute", *this, axes[i]);
    if (taken[axis] || std::ssize(axes) != dim()) break;
    taken[axis] = true;
    view.shape[i] = shape()[axis];
    view.strides[i] = strides()[axis];
  }
  if (std::find(taken.begin(), taken.end(), false) != taken.end()) {
    fail("permute: {} does not name each axis of {} once", to_string({axes.begin(), axes.end()}),
         to_string(shape()));
  }
  return TensorAccess::viewed(*this, std::move(view));
}

Tensor Tensor::transpose(int a, int b) const {
  std::vector<int> axes(dim());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[check_axis("transpose", *this, a)], axes[check_axis("transpose", *this, b)]);
  return permute(axes);
}

Tensor Tensor::expand(Shape shape) const {
  const int added = static_cast<int>(shape.size()) - dim();
  for (int axis = 0; added >= 0 && axis < dim(); ++axis) {
    if (shape[added + axis] == -1) shape[added + axis] = size(axis);
  }
  rondo::numel(shape);
  return TensorAccess::viewed(*this, broadcast_view("expand", TensorAccess::view(*this), shape));
}

Tensor Tensor::unsqueeze(int axis) const {
  if (axis < -dim() - 1 || axis > dim())
    fail("unsqueeze: cannot add axis {} to shape {}", axis, to_string(shape()));
  if (axis < 0) axis += dim() + 1;
  View view = TensorAccess::view(*this);
  view.shape.insert(view.shape.begin() + axis, 1);
  view.strides.insert(view.strides.begin() + axis, 1);
  return TensorAccess::viewed(*this, std::move(view));
}

Tensor Tensor::squeeze(int axis) const {
  return shape()[check_axis("squeeze", *this, axis)] == 1 ? select(axis, 0) : *this;
}

Tensor Tensor::slice(int axis, int64_t start, int64_t end, int64_t step) const {
  axis = check_axis("slice", *this, axis);
  if (step < 1) fail("slice: the step is {}, but must be positive", step);
  const int64_t size = shape()[axis];
  const auto bound = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  step = std::min(step, size + 1);
  View view = TensorAccess::view(*this);
  view.shape[axis] = ceil_div(std::max<int64_t>(bound(end) - bound(start), 0), step);
  view.offset += bound(start) * strides()[axis];
  view.strides[axis] *= step;
  return TensorAccess::viewed(*this, std::move(view));
}

Tensor Tensor::select(int axis, int64_t index) const {
  axis = check_axis("select", *this, axis);
  if (index < -shape()[axis] || index >= shape()[axis]) {
    fail("select: index {} is outside axis {} of shape {}", index, axis, to_string(shape()));
  }
  View view = TensorAccess::view(*this);
  view.offset += (index < 0 ? index + shape()[axis] : index) * strides()[axis];
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  return TensorAccess::viewed(*this, std::move(view));
}

Tensor Tensor::flip(int axis) const {
  axis = check_axis("flip", *this, axis);
  View view = TensorAccess::view(*this);
  view.offset += std::max<int64_t>(shape()[axis] - 1, 0) * strides()[axis];
  view.strides[axis] = -strides()[axis];
  return TensorAccess::viewed(*this, std::move(view));
}

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }

Tensor Tensor::clone() const {
  const auto copy = [&] { return tensor_of(operand_node("clone", *this, dtype(), shape()), device()); };
  return differentiable("clone", {*this}, Saves::Nothing, copy, pass_gradient);
}

Tensor Tensor::to(DType type) const {
  if (type == dtype()) return *this;
  check_plain_type("to", type);
  if (!TensorAccess::storage(*this).is_packed()) {
    const auto convert = [&] { return tensor_of(operand_node("to", *this, type, shape()), device()); };
    return is_float(type) ? differentiable("to", {*this}, Saves::Nothing, convert, pass_gradient) : convert();
  }
  if (dim() == 2 && !is_contiguous() && transpose(0, 1).is_contiguous())
    return transpose(0, 1).to(type).transpose(0, 1);
  return index_select(*this, 0, arange(size(0), DType::I32, device())).to(type);
}

}  // namespace rondo
