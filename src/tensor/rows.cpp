// Reductions, and the composites that work on rows.
#include <utility>

#include "base/fail.h"
#include "plan/expr.h"
#include "rondo/ops.h"
#include "tensor/access.h"

namespace rondo {
namespace {

using graph::Kind;
using graph::NodePtr;

// A view with `axis` last, and the others in their order.
Tensor axis_last(const Tensor& x, int axis) {
  std::vector<int> axes;
  for (int other = 0; other < x.dim(); ++other) {
    if (other != axis) axes.push_back(other);
  }
  axes.push_back(axis);
  return x.permute(axes);
}

Tensor reduce(std::string_view op, Reduction reduction, const Tensor& x, int axis, bool keepdim) {
  axis = check_axis(op, x, axis);
  if (reduction != Reduction::Sum && x.size(axis) == 0)
    fail("{}: axis {} of {} is empty", op, axis, to_string(x.shape()));
  const DType type = x.dtype();
  const Tensor rows = axis_last(x, axis);
  const NodePtr input =
      operand_node(op, rows, type == DType::Bool ? DType::I32 : held_type(type), rows.shape());
  Shape shape = rows.shape();
  shape.back() = 1;
  const NodePtr reduced = graph::make_node(
      {.kind = Kind::Reduce, .type = input->type, .shape = shape, .inputs = {input}, .reduction = reduction});

  shape.pop_back();
  if (keepdim) shape.insert(shape.begin() + axis, 1);
  const bool widens = reduction == Reduction::Sum && !is_float(type) && type != DType::U32;
  return tensor_of(graph::reshape(graph::cast(reduced, widens ? DType::I64 : type), shape), x.device());
}

// An f32 composite of one input.
Tensor over_rows(std::string_view op, Kind kind, const Tensor& x, float scalar = 0) {
  check_float(op, x);
  check_axis(op, x, -1);
  return tensor_of(graph::make_node({.kind = kind,
                                     .shape = x.shape(),
                                     .inputs = {operand_node(op, x, DType::F32, x.shape())},
                                     .scalar = scalar}),
                   x.device());
}

Tensor along(std::string_view op, Kind kind, const Tensor& x, int axis) {
  check_axis(op, x, axis);
  return over_rows(op, kind, x.transpose(axis, -1)).to(x.dtype()).transpose(axis, -1);
}

Tensor norm(std::string_view op, Kind kind, const Tensor& x, const Tensor& weight, const Tensor& bias,
            float epsilon) {
  for (const Tensor* parameter : {&weight, &bias}) {
    if (!parameter->defined()) continue;
    check_same_device(op, x, *parameter);
    broadcast_view(op, TensorAccess::view(*parameter), x.shape());
  }
  Tensor y = over_rows(op, kind, x, epsilon);
  if (weight.defined()) y = y * weight;
  if (bias.defined()) y = y + bias;
  return y.to(x.dtype());
}

}  // namespace

Tensor sum(const Tensor& x, int axis, bool keepdim) {
  return reduce("sum", Reduction::Sum, x, axis, keepdim);
}
Tensor amax(const Tensor& x, int axis, bool keepdim) {
  return reduce("amax", Reduction::Max, x, axis, keepdim);
}
Tensor amin(const Tensor& x, int axis, bool keepdim) {
  return reduce("amin", Reduction::Min, x, axis, keepdim);
}

Tensor mean(const Tensor& x, int axis, bool keepdim) {
  check_float("mean", x);
  const int64_t count = x.shape()[check_axis("mean", x, axis)];
  return (sum(x.to(DType::F32), axis, keepdim) / count).to(x.dtype());
}

Tensor sum(const Tensor& x) { return sum(x.flatten(), 0); }
Tensor mean(const Tensor& x) { return mean(x.flatten(), 0); }
Tensor amax(const Tensor& x) { return amax(x.flatten(), 0); }
Tensor amin(const Tensor& x) { return amin(x.flatten(), 0); }

Tensor argmax(const Tensor& x, int axis, bool keepdim) {
  axis = check_axis("argmax", x, axis);
  const Tensor rows = axis_last(x, axis);
  const int64_t count = rows.size(-1);
  if (count == 0) fail("argmax: axis {} of {} is empty", axis, to_string(x.shape()));
  Tensor wins = rows == amax(rows, -1, true);
  if (is_float(x.dtype())) wins = wins | (rows != rows);  // NOLINT(misc-redundant-expression): true for NaN.
  const Tensor first = amin(where(wins, arange(count, DType::I64, x.device()), count), -1);
  return keepdim ? first.unsqueeze(axis) : first;
}

Tensor rms_norm(const Tensor& x, const Tensor& weight, float epsilon) {
  return norm("rms_norm", Kind::RmsNorm, x, weight, {}, epsilon);
}

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, float epsilon) {
  return norm("layer_norm", Kind::LayerNorm, x, weight, bias, epsilon);
}

Tensor softmax(const Tensor& x, int axis) { return along("softmax", Kind::Softmax, x, axis); }
Tensor log_softmax(const Tensor& x, int axis) { return along("log_softmax", Kind::LogSoftmax, x, axis); }

Tensor rope(const Tensor& x, const Tensor& cos, const Tensor& sin, RopeLayout layout) {
  check_float("rope", x);
  check_same_device("rope", x, cos);
  check_same_device("rope", x, sin);
  if (x.dim() == 0 || x.size(-1) % 2 != 0)
    fail("rope: the last axis of {} must have an even size", to_string(x.shape()));
  Shape pairs = x.shape();
  pairs.back() /= 2;
  const NodePtr rotated = graph::make_node(
      {.kind = Kind::Rope,
       .shape = x.shape(),
       .inputs = {operand_node("rope", x, DType::F32, x.shape()),
                  operand_node("rope", cos, DType::F32, pairs), operand_node("rope", sin, DType::F32, pairs)},
       .adjacent = layout == RopeLayout::Adjacent});
  return tensor_of(graph::cast(rotated, x.dtype()), x.device());
}

Sampled sample(const Tensor& scores, const Tensor& logits, const Tensor& settings) {
  check_same_device("sample", scores, logits);
  check_same_device("sample", scores, settings);
  if (scores.dim() != 2 || scores.size(1) == 0 || logits.shape() != scores.shape() ||
      settings.shape() != Shape{scores.size(0), 5}) {
    fail("sample: expected scores and logits [rows, columns] and settings [rows, 5], got {}, {} and {}",
         to_string(scores.shape()), to_string(logits.shape()), to_string(settings.shape()));
  }
  const auto as_f32 = [](const Tensor& x) { return operand_node("sample", x, DType::F32, x.shape()); };
  const NodePtr choice = graph::make_node({.kind = Kind::Sample,
                                           .type = DType::I32,
                                           .shape = {scores.size(0)},
                                           .inputs = {as_f32(scores), as_f32(logits), as_f32(settings)}});
  return {TensorAccess::whole(Storage::lazy(scores.device(), choice)),
          tensor_of(graph::make_node(
                        {.kind = Kind::SampleLogProbability, .shape = choice->shape, .inputs = {choice}}),
                    scores.device())};
}

}  // namespace rondo
