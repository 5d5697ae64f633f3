#pragma once

#include <numeric>
#include <string_view>
#include <vector>

#include "graph/call.h"
#include "plan/expr.h"
#include "tensor/access.h"

// For operations whose kernel sees a tensor as [outer, size, inner], and its elements as 32-bit words.
namespace rondo {

inline int64_t size_before(const Shape& shape, int axis) {
  return numel({shape.begin(), shape.begin() + axis});
}
inline int64_t size_after(const Shape& shape, int axis) {
  return numel({shape.begin() + axis + 1, shape.end()});
}

// f32, i32 or u32.
constexpr DType word_type(DType type) { return type == DType::Bool ? DType::I32 : held_type(type); }

// Only floats pass through expressions.
constexpr graph::Call::Form word_form(DType type) {
  return is_float(type) ? graph::Call::Form::Computed : graph::Call::Form::Contiguous;
}

// x as `type`, broadcast to `whole`, and then seen as `shape`.
inline graph::NodePtr shaped_node(std::string_view op, const Tensor& x, DType type, const Shape& whole,
                                  const Shape& shape) {
  return graph::reshape(operand_node(op, x, type, whole), shape);
}

// A view in which axis `from` has become axis `to`, and the others keep their order.
inline Tensor with_axis_moved(const Tensor& x, int from, int to) {
  if (from == to) return x;
  std::vector<int> axes(x.dim());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return x.permute(axes);
}

}  // namespace rondo
