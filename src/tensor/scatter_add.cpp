#include "graph/calls/scatter_add.h"

#include "base/fail.h"
#include "rondo/ops.h"
#include "rondo/sorting.h"
#include "tensor/along_axis.h"
#include "tensor/autograd/differentiable.h"

namespace rondo {
namespace {

// Up to this many indices along the axis are compared with each position, which is element-wise work.
constexpr int64_t kMostComparedIndices = 4;

void check_scatter_types(std::string_view op, const Tensor& x, const Tensor& index, const Tensor& source) {
  check_same_device(op, x, index);
  check_same_device(op, x, source);
  storage_value(op, x);
  if (!is_integer(index.dtype()))
    fail("{}: expected an index of integers, got {} {}", op, name(index.dtype()), to_string(index.shape()));
  if (is_float(source.dtype()) && !is_float(x.dtype()))
    fail("{}: the source is {}, which {} cannot hold", op, name(source.dtype()), name(x.dtype()));
}

// The sums, as words of `type` in a tensor of `shape`. The source has that shape, but for `axis`. The index
// has a row of entries for all that comes before the axis, or one for each.
Tensor scattered_sums(std::string_view op, const Shape& shape, int axis, DType type, const Tensor& index,
                      int64_t index_rows, const Tensor& source) {
  auto call = std::make_shared<graph::ScatterAdd>();
  call->outer = size_before(shape, axis);
  call->count = index.numel() / index_rows;
  call->size = shape[axis];
  call->inner = size_after(shape, axis);
  call->index_rows = index_rows;
  call->family = graph::Call::Family::ScatterAdd;
  call->label = "scatter_add";
  call->forms = {word_form(type), graph::Call::Form::Contiguous};
  call->results = {{type, {call->outer, call->size, call->inner}, is_float(type)}};
  call->flops = source.numel() + 64 * index.numel();
  const graph::NodePtr sums = graph::call(
      call, {shaped_node(op, source, type, source.shape(), {call->outer, call->count, call->inner}),
             shaped_node(op, index, DType::I32, index.shape(), {index_rows, call->count})})[0];
  return tensor_of(graph::reshape(sums, shape), source.device());
}

// The index without the repeats that `expand` gave it along axes [first, end), if it only repeats along them.
Tensor unexpanded(Tensor index, int first, int end) {
  const View view = TensorAccess::view(index);
  for (int axis = first; axis < end; ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != 0) return {};
  }
  for (int axis = first; axis < end; ++axis) index = index.slice(axis, 0, 1);
  return index;
}

// The source has the index's shape, and so has the result but for `size` along the axis.
Tensor element_sums(int axis, int64_t size, DType type, const Tensor& index, const Tensor& source) {
  const int last = index.dim() - 1;
  Shape shape = index.shape();
  shape[axis] = size;
  const Tensor rows = unexpanded(index, axis + 1, index.dim());
  if (!rows.defined()) {
    return with_axis_moved(element_sums(last, size, type, with_axis_moved(index, axis, last),
                                        with_axis_moved(source, axis, last)),
                           last, axis);
  }
  if (const Tensor shared = unexpanded(rows, 0, axis); shared.defined())
    return scattered_sums("scatter_add", shape, axis, type, shared, 1, source);
  return scattered_sums("scatter_add", shape, axis, type, rows, size_before(shape, axis), source);
}

Tensor compared_sums(int axis, int64_t size, DType type, const Tensor& index, const Tensor& source) {
  Shape along(index.dim(), 1);
  along[axis] = size;
  const Tensor places = arange(size, DType::I32, index.device()).reshape(along);
  Tensor sums;
  for (int64_t i = 0; i < index.size(axis); ++i) {
    const Tensor term =
        where(places == index.slice(axis, i, i + 1).to(DType::I32), source.slice(axis, i, i + 1).to(type), 0);
    sums = i == 0 ? term : sums + term;
  }
  return sums;
}

Tensor add_words(const Tensor& x, const Tensor& sums) { return (x.to(sums.dtype()) + sums).to(x.dtype()); }

Tensor padded_to_shape(Tensor x, const Shape& shape) {
  for (int axis = 0; axis < x.dim(); ++axis) {
    if (x.size(axis) < shape[axis]) x = pad(x, axis, 0, shape[axis] - x.size(axis));
  }
  return x;
}

}  // namespace

Tensor scatter_add(const Tensor& x, int axis, const Tensor& index, const Tensor& source) {
  axis = check_axis("scatter_add", x, axis);
  check_scatter_types("scatter_add", x, index, source);
  bool fits = index.dim() == x.dim() && source.dim() == x.dim();
  for (int i = 0; fits && i < x.dim(); ++i)
    fits = index.size(i) <= source.size(i) && (i == axis || index.size(i) <= x.size(i));
  if (!fits) {
    fail("scatter_add: an index of shape {} does not fit shape {} and a source of shape {} along axis {}",
         to_string(index.shape()), to_string(x.shape()), to_string(source.shape()), axis);
  }
  Tensor used = source;
  for (int i = 0; i < x.dim(); ++i) {
    if (index.size(i) < used.size(i)) used = used.slice(i, 0, index.size(i));
  }

  if (x.numel() == 0 || index.numel() == 0) return x.clone();
  const auto forward = [&] {
    const auto sums = index.size(axis) <= kMostComparedIndices ? compared_sums : element_sums;
    return padded_to_shape(sums(axis, x.size(axis), word_type(x.dtype()), index, used), x.shape());
  };
  const auto rule = [axis](const Backward& backward) -> std::vector<Tensor> {
    return {gather(backward.gradients[0], axis, backward.inputs[1]), {}};
  };
  return add_words(x, differentiable("scatter_add", {used, index}, Saves::Factors, forward, rule));
}

Tensor index_add(const Tensor& x, int axis, const Tensor& index, const Tensor& source) {
  axis = check_axis("index_add", x, axis);
  check_scatter_types("index_add", x, index, source);
  Shape expected = x.shape();
  expected.insert(expected.erase(expected.begin() + axis), index.shape().begin(), index.shape().end());
  if (source.shape() != expected) {
    fail("index_add: an index of shape {} along axis {} of shape {} needs a source of shape {}, not {}",
         to_string(index.shape()), axis, to_string(x.shape()), to_string(expected),
         to_string(source.shape()));
  }

  if (x.numel() == 0 || index.numel() == 0) return x.clone();
  const auto forward = [&] {
    return scattered_sums("index_add", x.shape(), axis, word_type(x.dtype()), index, 1, source);
  };
  const auto rule = [axis](const Backward& backward) -> std::vector<Tensor> {
    return {index_select(backward.gradients[0], axis, backward.inputs[1]), {}};
  };
  return add_words(x, differentiable("index_add", {source, index}, Saves::Factors, forward, rule));
}

}  // namespace rondo
