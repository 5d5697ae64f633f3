#include "graph/calls/sort.h"

#include <bit>

#include "base/fail.h"
#include "rondo/autograd.h"
#include "rondo/sorting.h"
#include "tensor/along_axis.h"

namespace rondo {
namespace {

// Along the last axis.
std::vector<Tensor> first_of_rows(std::string_view op, const Tensor& x, int64_t kept, bool descending) {
  Shape shape = x.shape();
  shape.back() = kept;
  if (numel(shape) == 0) return {empty(shape, x.dtype(), x.device()), empty(shape, DType::I64, x.device())};

  const DType type = word_type(x.dtype());
  auto call = std::make_shared<graph::Sort>();
  call->length = x.size(-1);
  call->rows = x.numel() / call->length;
  call->kept = kept;
  call->descending = descending;
  call->family = graph::Call::Family::Sort;
  call->label = kept < call->length ? "topk" : "sort";
  call->forms = {word_form(type)};
  call->results = {{type, {call->rows, kept}}, {DType::I64, {call->rows, kept}}};
  call->flops = 16 * x.numel() * static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(kept)));
  const std::vector<graph::NodePtr> nodes =
      graph::call(call, {shaped_node(op, x, type, x.shape(), {call->rows, call->length})});
  // Both are pending before either counts, so the kernel runs once.
  Tensor columns = TensorAccess::whole(Storage::lazy(x.device(), graph::reshape(nodes[1], shape)));
  return {tensor_of(graph::reshape(graph::cast(nodes[0], x.dtype()), shape), x.device()), std::move(columns)};
}

Sorted first_in_order(std::string_view op, const Tensor& x, int axis, int64_t kept, bool descending) {
  storage_value(op, x);
  const int last = x.dim() - 1;
  const auto rule = [shape = x.shape(), axis, last](const Backward& backward) -> std::vector<Tensor> {
    const Tensor& gradient = backward.gradients[0];
    const Tensor none = with_axis_moved(zeros(shape, gradient.dtype(), gradient.device()), axis, last);
    return {scatter_add(none, last, backward.outputs[1], gradient)};
  };
  const Tensor rows = with_axis_moved(x, axis, last);
  const std::vector<Tensor> results = custom_gradient(
      op, {rows}, Saves::Outputs, [&] { return first_of_rows(op, rows, kept, descending); }, rule);
  return {with_axis_moved(results[0], last, axis), with_axis_moved(results[1], last, axis)};
}

}  // namespace

Sorted sort(const Tensor& x, int axis, bool descending) {
  axis = check_axis("sort", x, axis);
  return first_in_order("sort", x, axis, x.size(axis), descending);
}

Tensor argsort(const Tensor& x, int axis, bool descending) {
  axis = check_axis("argsort", x, axis);
  return first_in_order("argsort", x.detach(), axis, x.size(axis), descending).indices;
}

Sorted topk(const Tensor& x, int64_t k, int axis, bool largest) {
  axis = check_axis("topk", x, axis);
  if (k < 0 || k > x.size(axis))
    fail("topk: cannot take {} elements along axis {} of shape {}", k, axis, to_string(x.shape()));
  return first_in_order("topk", x, axis, k, largest);
}

}  // namespace rondo
