// Joining, padding and rolling along an axis.
#include "base/fail.h"
#include "rondo/ops.h"
#include "tensor/access.h"
#include "tensor/autograd/differentiable.h"

namespace rondo {

Tensor cat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("cat: expected at least one tensor");
  axis = check_axis("cat", parts[0], axis);
  DType type = parts[0].dtype();
  Shape shape = parts[0].shape();
  shape[axis] = 0;
  for (const Tensor& part : parts) {
    check_same_device("cat", parts[0], part);
    Shape others = part.shape();
    if (others.size() == shape.size()) others[axis] = shape[axis];
    if (others != shape) {
      fail("cat: shapes {} and {} differ outside axis {}", to_string(parts[0].shape()),
           to_string(part.shape()), axis);
    }
    shape[axis] += part.size(axis);
    type = promote("cat", type, part.dtype());
  }
  const auto join = [&] {
    std::vector<graph::NodePtr> nodes;
    nodes.reserve(parts.size());
    for (const Tensor& part : parts) nodes.push_back(operand_node("cat", part, type, part.shape()));
    return std::vector{tensor_of(concatenate(nodes, axis, shape), parts[0].device())};
  };
  Shape bounds = {0};
  for (const Tensor& part : parts) bounds.push_back(bounds.back() + part.size(axis));
  return custom_gradient("cat", parts, Saves::Nothing, join, [axis, bounds](const Backward& backward) {
    std::vector<Tensor> gradients(backward.needed.size());
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (backward.needed[i]) gradients[i] = backward.gradients[0].slice(axis, bounds[i], bounds[i + 1]);
    }
    return gradients;
  })[0];
}

Tensor stack(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("stack: expected at least one tensor");
  std::vector<Tensor> raised;
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape()) {
      fail("stack: shapes {} and {} differ", to_string(parts[0].shape()), to_string(part.shape()));
    }
    raised.push_back(part.unsqueeze(axis));
  }
  return cat(raised, axis);
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, double value) {
  axis = check_axis("pad", x, axis);
  if (before < 0 || after < 0 || before > INT32_MAX || after > INT32_MAX) {
    fail("pad: cannot add {} and {} elements to an axis", before, after);
  }
  const int64_t size = x.size(axis);
  const auto forward = [&] {
    Tensor index = arange(before + size + after, DType::I32, x.device()) - before;
    Tensor padded = index_select(x, axis, index);
    if (value == 0) return padded;
    for (int later = axis + 1; later < x.dim(); ++later) index = index.unsqueeze(-1);
    return where((index >= 0) & (index < size), padded, full({}, value, padded.dtype(), x.device()));
  };
  return differentiable("pad", {x}, Saves::Nothing, forward, [=](const Backward& backward) {
    return std::vector{backward.gradients[0].slice(axis, before, before + size)};
  });
}

Tensor roll(const Tensor& x, int64_t shift, int axis) {
  const int64_t size = x.shape()[check_axis("roll", x, axis)];
  if (size == 0) return x.clone();
  shift = (shift % size + size) % size;
  const auto forward = [&] {
    // A select is much cheaper than a remainder for each element.
    const Tensor index = arange(size, DType::I32, x.device()) - shift;
    return index_select(x, axis, where(index < 0, index + size, index));
  };
  return differentiable("roll", {x}, Saves::Nothing, forward, [=](const Backward& backward) {
    return std::vector{roll(backward.gradients[0], -shift, axis)};
  });
}

}  // namespace rondo
