#include "tensor/access.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "base/half.h"
#include "runtime/runtime.h"
#include "tensor/autograd/checkpoint.h"
#include "tensor/compile/captures.h"

namespace rondo {
namespace {

using graph::NodePtr;

[[noreturn]] void fail_on_packed(std::string_view op, const Tensor& x) {
  fail(
      "{}: {} weights of shape {} are read-only, and only whole rows of them can be multiplied, selected or "
      "converted",
      op, name(x.dtype()), to_string(x.shape()));
}

std::pair<double, double> range_of(DType type) {
  switch (type) {
    case DType::I8:
      return {INT8_MIN, INT8_MAX};
    case DType::U8:
      return {0, UINT8_MAX};
    case DType::U32:
      return {0, UINT32_MAX};
    default:
      return {INT32_MIN, INT32_MAX};
  }
}

}  // namespace

TensorImpl& TensorAccess::impl(const Tensor& x) {
  if (!x.defined()) fail("the tensor is undefined");
  return *x.impl_;
}

Tensor TensorAccess::wrap(std::shared_ptr<TensorImpl> impl) {
  Tensor x;
  x.impl_ = std::move(impl);
  return x;
}

Storage& TensorAccess::storage(const Tensor& x) {
  if (Captures* captures = Captures::current()) captures->note_use(x);
  Storage& storage = *impl(x).storage;
  autograd::Checkpoint* checkpoint = autograd::Checkpoint::current();
  return checkpoint == nullptr ? storage : checkpoint->redirect(storage);
}

View TensorAccess::view(const Tensor& x) { return impl(x).view; }

Tensor TensorAccess::whole(std::shared_ptr<Storage> storage) {
  auto result = std::make_shared<TensorImpl>();
  result->view = graph::row_major(storage->shape());
  result->storage = std::move(storage);
  return wrap(std::move(result));
}

Tensor TensorAccess::viewed(const Tensor& x, View view) {
  auto result = std::make_shared<TensorImpl>();
  result->storage = impl(x).storage;
  result->view = std::move(view);
  autograd::record_view(x, *result);
  return wrap(std::move(result));
}

NodePtr node_of(const Tensor& x) {
  Storage& storage = TensorAccess::storage(x);
  if (storage.parts().size() > 1) fail_on_packed("node_of", x);
  return graph::view_of(storage.is_packed() ? storage.parts()[0] : storage.value(), TensorAccess::view(x));
}

std::vector<std::shared_ptr<graph::Memory>> memories_of(const Tensor& x) {
  Storage& storage = TensorAccess::storage(x);
  if (!storage.is_packed()) return {storage.value()->memory};
  std::vector<std::shared_ptr<graph::Memory>> memories;
  for (const NodePtr& part : storage.parts()) memories.push_back(part->memory);
  return memories;
}

Tensor tensor_of(NodePtr node, const Device& device) {
  numel(node->shape);
  Tensor x = TensorAccess::whole(Storage::lazy(device, std::move(node)));
  Runtime::of(device).count_operation();
  return x;
}

int check_axis(std::string_view op, const Tensor& x, int axis) {
  TensorAccess::impl(x);
  if (axis < -x.dim() || axis >= x.dim())
    fail("{}: there is no axis {} in shape {}", op, axis, to_string(x.shape()));
  return axis < 0 ? axis + x.dim() : axis;
}

void check_same_device(std::string_view op, const Tensor& a, const Tensor& b) {
  if (a.device() != b.device()) {
    fail("{}: the tensors are on different devices, {} and {}", op, a.device().info().id,
         b.device().info().id);
  }
}

void check_float(std::string_view op, const Tensor& x) {
  if (!is_float(x.dtype()))
    fail("{}: expected a float tensor, got {} {}", op, name(x.dtype()), to_string(x.shape()));
}

void check_plain_type(std::string_view op, DType type) {
  if (is_quantized(type))
    fail("{}: {} is a weight format, which only Tensor::from_weights makes", op, name(type));
}

DType promote(std::string_view op, DType a, DType b) {
  if (a == b) return a;
  if (is_float(a) || is_float(b)) return is_float(a) && is_float(b) ? DType::F32 : is_float(a) ? a : b;
  if (a == DType::Bool || b == DType::Bool) return a == DType::Bool ? b : a;
  if (a == DType::U8 || b == DType::U8) {
    const DType other = a == DType::U8 ? b : a;
    return other == DType::I8 ? DType::I32 : other;
  }
  if (a == DType::U32 || b == DType::U32)
    fail("{}: no type holds both {} and {}; convert one", op, name(a), name(b));
  return a == DType::I64 || b == DType::I64 ? DType::I64 : DType::I32;
}

Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b) {
  Shape shape = a.size() < b.size() ? b : a;
  const Shape& other = a.size() < b.size() ? a : b;
  auto size = shape.end() - std::ssize(other);
  for (const int64_t other_size : other) {
    if (*size != other_size && *size != 1 && other_size != 1) {
      fail("{}: shapes {} and {} do not broadcast", op, to_string(a), to_string(b));
    }
    if (*size == 1) *size = other_size;
    ++size;
  }
  return shape;
}

View broadcast_view(std::string_view op, View view, const Shape& shape) {
  if (view.shape == shape) return view;
  const auto fail_to_fit = [&] {
    fail("{}: shape {} does not broadcast to {}", op, to_string(view.shape), to_string(shape));
  };
  if (view.shape.size() > shape.size()) fail_to_fit();
  const size_t added = shape.size() - view.shape.size();
  Shape strides(shape.size(), 0);
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == shape[added + axis]) {
      strides[added + axis] = view.strides[axis];
    } else if (view.shape[axis] != 1) {
      fail_to_fit();
    }
  }
  return {shape, std::move(strides), view.offset};
}

const NodePtr& storage_value(std::string_view op, const Tensor& x) {
  Storage& storage = TensorAccess::storage(x);
  if (storage.is_packed()) fail_on_packed(op, x);
  return storage.value();
}

NodePtr constant_node(std::string_view op, double number, DType type, Shape shape) {
  uint32_t bits = number != 0 ? 1 : 0;
  if (is_float(type)) {
    auto rounded = static_cast<float>(number);
    if (type == DType::F16) rounded = f16_to_f32(f32_to_f16(rounded));
    if (type == DType::BF16) rounded = bf16_to_f32(f32_to_bf16(rounded));
    bits = std::bit_cast<uint32_t>(rounded);
  } else if (type != DType::Bool) {
    const auto [low, high] = range_of(type);
    if (std::isnan(number) || std::trunc(number) < low || std::trunc(number) > high) {
      fail("{}: {} is outside the range that {} has on a device", op, number, name(type));
    }
    bits = static_cast<uint32_t>(static_cast<int64_t>(number));
  }
  return graph::constant(type, std::move(shape), bits);
}

NodePtr operand_node(std::string_view op, const Operand& x, DType type, const Shape& shape) {
  if (x.is_number()) return constant_node(op, x.number(), type, shape);
  const Tensor& tensor = x.tensor();
  const NodePtr& whole = storage_value(op, tensor);
  const View& view = TensorAccess::impl(tensor).view;
  if (view.shape == shape && whole->shape == shape && graph::is_contiguous(view))
    return graph::cast(whole, type);
  if (whole->type == type) return graph::view_of(whole, broadcast_view(op, view, shape));
  return graph::view_of(graph::cast(graph::view_of(whole, view), type),
                        broadcast_view(op, graph::row_major(tensor.shape()), shape));
}

NodePtr index_node(std::string_view op, const Tensor& index, const Shape& shape) {
  if (!is_integer(index.dtype()))
    fail("{}: expected integers, got {} {}", op, name(index.dtype()), to_string(index.shape()));
  return operand_node(op, index, DType::I32, shape);
}

NodePtr concatenate(const std::vector<NodePtr>& parts, int axis, const Shape& shape) {
  if (parts.size() == 1) return parts[0];
  const DType type = parts[0]->type;
  NodePtr whole = graph::make_node({.kind = graph::Kind::Undefined, .type = type, .shape = shape});
  View place = graph::row_major(shape);
  for (const NodePtr& part : parts) {
    place.shape = part->shape;
    if (numel(part->shape) == 0) continue;
    whole = graph::make_node({.kind = graph::Kind::Update,
                              .type = type,
                              .shape = shape,
                              .inputs = {std::move(whole), part},
                              .view = place});
    place.offset += part->shape[axis] * place.strides[axis];
  }
  return whole;
}

std::vector<RowRun> row_runs(std::string_view op, const Tensor& matrix) {
  Storage& storage = TensorAccess::storage(matrix);
  const View view = TensorAccess::view(matrix);
  if (!storage.is_packed()) return {{storage.value(), view}};

  const int64_t columns = storage.shape()[1];
  if (matrix.dim() != 2 || view.shape[1] != columns || view.offset % columns != 0 ||
      !graph::is_contiguous(view)) {
    fail_on_packed(op, matrix);
  }
  const int64_t begin = view.offset / columns;
  const int64_t end = begin + view.shape[0];
  std::vector<RowRun> runs;
  int64_t part_begin = 0;
  for (const NodePtr& part : storage.parts()) {
    const int64_t first = std::max(begin, part_begin);
    const int64_t rows = std::min(end, part_begin + part->shape[0]) - first;
    if (rows > 0)
      runs.push_back(
          {part, graph::row_major({rows, columns}, (first - part_begin) * columns), first - begin});
    part_begin += part->shape[0];
  }
  if (runs.empty()) runs.push_back({storage.parts()[0], graph::row_major({0, columns})});
  return runs;
}

}  // namespace rondo
