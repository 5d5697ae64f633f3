// Gathers, and mutation.
#include <utility>

#include "base/fail.h"
#include "rondo/ops.h"
#include "rondo/sorting.h"
#include "runtime/runtime.h"
#include "tensor/access.h"
#include "tensor/autograd/differentiable.h"
#include "tensor/widening.h"

namespace rondo {
namespace {

using graph::Kind;
using graph::NodePtr;

// Elements of an array: `view`, moved along one of the array's axes by an index of the same shape.
struct Selection {
  View view;
  NodePtr index;
  int64_t stride = 0;
  int64_t limit = 0;
};

// The axes of `index` take the place of `axis`.
Selection slices(std::string_view op, const View& x, int axis, const Tensor& index) {
  View view = x;
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  view.shape.insert(view.shape.begin() + axis, index.shape().begin(), index.shape().end());
  view.strides.insert(view.strides.begin() + axis, index.dim(), 0);
  Tensor spread = index;
  for (size_t later = axis + 1; later < x.shape.size(); ++later) spread = spread.unsqueeze(-1);
  return {view, index_node(op, spread, view.shape), x.strides[axis], x.shape[axis]};
}

// Each element of `index` picks one of x.
Selection elements(std::string_view op, const Tensor& x, int axis, const Tensor& index) {
  View view = TensorAccess::view(x);
  bool fits = index.dim() == x.dim();
  for (int other = 0; fits && other < x.dim(); ++other)
    fits = other == axis || index.size(other) <= x.size(other);
  if (!fits)
    fail("{}: an index of shape {} does not fit shape {}", op, to_string(index.shape()),
         to_string(x.shape()));
  view.shape = index.shape();
  const int64_t stride = std::exchange(view.strides[axis], 0);
  return {view, index_node(op, index, view.shape), stride, x.size(axis)};
}

NodePtr gather_node(const NodePtr& from, const Selection& selection) {
  return graph::make_node({.kind = Kind::Gather,
                           .type = is_quantized(from->type) ? DType::F32 : from->type,
                           .shape = selection.view.shape,
                           .inputs = {from, selection.index},
                           .view = selection.view,
                           .index_stride = selection.stride,
                           .index_limit = selection.limit});
}

// Each part gives zeros for the rows of the others.
NodePtr gather_packed_rows(const Tensor& matrix, const Tensor& index) {
  NodePtr total;
  for (const RowRun& run : row_runs("index_select", matrix)) {
    Selection rows = slices("index_select", run.view, 0, index);
    if (run.first != 0) {
      rows.index =
          graph::apply(Op::Sub, {rows.index, graph::constant(DType::I32, rows.view.shape, run.first)});
    }
    const NodePtr part = graph::cast(gather_node(run.node, rows), DType::F32);
    total = total == nullptr ? part : graph::apply(Op::Add, {total, part});
  }
  return graph::cast(total, float_type_of(matrix));
}

void update(std::string_view op, const Tensor& x, const Selection& selection, const Operand& source) {
  const NodePtr& base = storage_value(op, x);
  if (!source.is_number()) check_same_device(op, x, source.tensor());
  const View own = TensorAccess::view(x);
  for (size_t axis = 0; axis < own.shape.size(); ++axis) {
    if (own.strides[axis] == 0 && own.shape[axis] > 1) {
      fail("{}: elements of the expanded tensor {} share their memory", op, to_string(own.shape));
    }
  }

  const NodePtr values = operand_node(op, source, x.dtype(), selection.view.shape);
  graph::Node node{.kind = Kind::Update,
                   .type = base->type,
                   .shape = base->shape,
                   .inputs = {base, values},
                   .view = selection.view,
                   .index_stride = selection.stride,
                   .index_limit = selection.limit};
  if (selection.index != nullptr) node.inputs.push_back(selection.index);
  const bool replaces_all =
      selection.index == nullptr && x.numel() == numel(base->shape) && x.is_contiguous();
  TensorAccess::storage(x).assign(replaces_all ? graph::reshape(values, base->shape)
                                               : graph::make_node(std::move(node)));
  Runtime::of(x.device()).count_operation();
}

// The gradient of a selection is added into zeros at the same places, in f32.
template <typename Forward>
Tensor with_adjoint(std::string_view op, const Tensor& x, int axis, const Tensor& index,
                    const Forward& forward, decltype(&index_add) add) {
  if (!autograd::records({x})) return forward();
  return differentiable(
      op, {x, index}, Saves::Factors, forward, [=, shape = x.shape()](const Backward& backward) {
        const Tensor g = backward.gradients[0].to(DType::F32);
        return std::vector{add(zeros(shape, DType::F32, g.device()), axis, backward.inputs[1], g), Tensor()};
      });
}

// Replaces all of x.
void replace(std::string_view op, const Tensor& x, const Operand& source) {
  const bool recorded = records_mutation(op, x, source.tensor());
  update(op, x, {TensorAccess::view(x)}, source);
  if (recorded) record_mutation(op, x, source.tensor(), {});
}

const Tensor& combine(std::string_view op, const Tensor& x, const Tensor& result) {
  if (is_float(result.dtype()) && !is_float(x.dtype())) {
    fail("{}: the result is {}, which {} cannot hold", op, name(result.dtype()), name(x.dtype()));
  }
  replace(op, x, result);
  return x;
}

}  // namespace

Tensor index_select(const Tensor& x, int axis, const Tensor& index) {
  axis = check_axis("index_select", x, axis);
  check_same_device("index_select", x, index);
  if (axis == 0 && TensorAccess::storage(x).is_packed())
    return tensor_of(gather_packed_rows(x, index), x.device());
  const auto forward = [&] {
    return tensor_of(gather_node(storage_value("index_select", x),
                                 slices("index_select", TensorAccess::view(x), axis, index)),
                     x.device());
  };
  return with_adjoint("index_select", x, axis, index, forward, index_add);
}

Tensor gather(const Tensor& x, int axis, const Tensor& index) {
  axis = check_axis("gather", x, axis);
  check_same_device("gather", x, index);
  const auto forward = [&] {
    return tensor_of(gather_node(storage_value("gather", x), elements("gather", x, axis, index)), x.device());
  };
  return with_adjoint("gather", x, axis, index, forward, scatter_add);
}

const Tensor& Tensor::copy_(const Operand& source) const {
  replace("copy_", *this, source);
  return *this;
}

const Tensor& Tensor::fill_(double value) const {
  replace("fill_", *this, value);
  return *this;
}

const Tensor& Tensor::add_(const Operand& other) const { return combine("add_", *this, *this + other); }
const Tensor& Tensor::sub_(const Operand& other) const { return combine("sub_", *this, *this - other); }
const Tensor& Tensor::mul_(const Operand& other) const { return combine("mul_", *this, *this * other); }
const Tensor& Tensor::div_(const Operand& other) const { return combine("div_", *this, *this / other); }

const Tensor& Tensor::index_copy_(int axis, const Tensor& index, const Operand& source) const {
  axis = check_axis("index_copy_", *this, axis);
  check_same_device("index_copy_", *this, index);
  const bool recorded = records_mutation("index_copy_", *this, source.tensor());
  update("index_copy_", *this, slices("index_copy_", TensorAccess::view(*this), axis, index), source);
  if (recorded) {
    const Tensor places = index.clone();
    record_mutation("index_copy_", *this, source.tensor(),
                    {[=](const Tensor& g) { return index_select(g, axis, places); },
                     [=](const Tensor& g) { g.index_copy_(axis, places, 0); }});
  }
  return *this;
}

const Tensor& Tensor::scatter_(int axis, const Tensor& index, const Operand& source) const {
  axis = check_axis("scatter_", *this, axis);
  check_same_device("scatter_", *this, index);
  const bool recorded = records_mutation("scatter_", *this, source.tensor());
  update("scatter_", *this, elements("scatter_", *this, axis, index), source);
  if (recorded) {
    const Tensor places = index.clone();
    record_mutation("scatter_", *this, source.tensor(),
                    {[=](const Tensor& g) { return gather(g, axis, places); },
                     [=](const Tensor& g) { g.scatter_(axis, places, 0); }});
  }
  return *this;
}

}  // namespace rondo
