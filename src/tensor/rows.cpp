// Reductions, and the composites that work on rows.
#include <utility>

#include "base/fail.h"
#include "plan/expr.h"
#include "rondo/ops.h"
#include "tensor/access.h"
#include "tensor/along_axis.h"
#include "tensor/autograd/differentiable.h"
#include "tensor/variants.h"

namespace rondo {
namespace {

using graph::Kind;
using graph::NodePtr;

Tensor reduce(std::string_view op, Reduction reduction, const Tensor& x, int axis, bool keepdim) {
  axis = check_axis(op, x, axis);
  if (reduction != Reduction::Sum && x.size(axis) == 0)
    fail("{}: axis {} of {} is empty", op, axis, to_string(x.shape()));
  const DType type = x.dtype();
  const Tensor rows = with_axis_moved(x, axis, x.dim() - 1);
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

// Equal extremes share the gradient.
Tensor extreme(std::string_view op, Reduction reduction, const Tensor& x, int axis, bool keepdim) {
  const auto rule = [=](const Backward& backward) {
    const auto spread = [&](const Tensor& y) { return keepdim ? y : y.unsqueeze(axis); };
    const Tensor wins = (backward.inputs[0] == spread(backward.outputs[0])).to(DType::F32);
    return std::vector{spread(backward.gradients[0]) / sum(wins, axis, true) * wins};
  };
  return differentiable(
      op, {x}, Saves::Both, [&] { return reduce(op, reduction, x, axis, keepdim); }, rule);
}

DType row_result_type(const Tensor& x) { return autocast_type() ? DType::F32 : x.dtype(); }

// Softmax or its logarithm.
Tensor along(std::string_view op, Kind kind, const Tensor& x, int axis) {
  if (check_axis(op, x, axis) != x.dim() - 1)
    return along(op, kind, x.transpose(axis, -1), -1).transpose(axis, -1);
  const auto rule = [kind](const Backward& backward) {
    const Tensor g = backward.gradients[0].to(DType::F32);
    const Tensor y = backward.outputs[0].to(DType::F32);
    return std::vector{kind == Kind::Softmax ? y * (g - sum(g * y, -1, true))
                                             : g - exp(y) * sum(g, -1, true)};
  };
  const auto forward = [&] {
    return varied(op, over_rows(op, kind, x).to(row_result_type(x)), [&] { return std::vector{x}; });
  };
  return differentiable(op, {x}, Saves::Outputs, forward, rule);
}

// With n the normalised row and h its gradient: dx = scale * (h - mean(h) - n * mean(h * n)). RMSNorm
// subtracts no mean, from x or from h.
std::vector<Tensor> norm_gradients(const Backward& backward, bool centered, float epsilon) {
  const Tensor g = backward.gradients[0].to(DType::F32);
  const Tensor& weight = backward.inputs[1];
  Tensor x = backward.inputs[0].to(DType::F32);
  if (centered) x = x - mean(x, -1, true);
  const Tensor scale = rsqrt(mean(x * x, -1, true) + epsilon);
  const Tensor normalized = x * scale;
  std::vector<Tensor> gradients = {{}, backward.needed[1] ? g * normalized : Tensor(), g};
  if (backward.needed[0]) {
    const Tensor h = weight.defined() ? g * weight : g;
    gradients[0] =
        scale * ((centered ? h - mean(h, -1, true) : h) - normalized * mean(h * normalized, -1, true));
  }
  return gradients;
}

Tensor norm(std::string_view op, Kind kind, const Tensor& x, const Tensor& weight, const Tensor& bias,
            float epsilon) {
  for (const Tensor* parameter : {&weight, &bias}) {
    if (!parameter->defined()) continue;
    check_same_device(op, x, *parameter);
    broadcast_view(op, TensorAccess::view(*parameter), x.shape());
  }
  const auto forward = [&] {
    Tensor y = over_rows(op, kind, x, epsilon);
    if (weight.defined()) y = y * weight;
    if (bias.defined()) y = y + bias;
    y = y.to(row_result_type(x));
    return varied(op, std::move(y), [&] {
      return std::vector{x, weight, bias, full({}, epsilon, DType::F32, x.device())};
    });
  };
  return differentiable(op, {x, weight, bias}, Saves::Inputs, forward,
                        [kind, epsilon](const Backward& backward) {
                          return norm_gradients(backward, kind == Kind::LayerNorm, epsilon);
                        });
}

// The first or second element of each pair.
Tensor pair_side(const Tensor& x, RopeLayout layout, int side) {
  const int64_t width = x.size(-1);
  return layout == RopeLayout::Adjacent ? x.slice(-1, side, width, 2)
                                        : x.slice(-1, side * width / 2, (side + 1) * width / 2);
}

std::vector<Tensor> rope_gradients(const Backward& backward, RopeLayout layout) {
  const Tensor g = backward.gradients[0].to(DType::F32);
  std::vector<Tensor> gradients(3);
  if (backward.needed[0]) gradients[0] = rope(g, backward.inputs[1], -backward.inputs[2], layout);
  if (!backward.needed[1] && !backward.needed[2]) return gradients;
  const Tensor a = pair_side(backward.inputs[0], layout, 0);
  const Tensor b = pair_side(backward.inputs[0], layout, 1);
  gradients[1] = pair_side(g, layout, 0) * a + pair_side(g, layout, 1) * b;
  gradients[2] = pair_side(g, layout, 1) * a - pair_side(g, layout, 0) * b;
  return gradients;
}

}  // namespace

Tensor sum(const Tensor& x, int axis, bool keepdim) {
  const auto rule = [=, size = x.shape()[check_axis("sum", x, axis)]](const Backward& backward) {
    const Tensor g = keepdim ? backward.gradients[0] : backward.gradients[0].unsqueeze(axis);
    Shape shape = g.shape();
    shape[check_axis("sum", g, axis)] = size;
    return std::vector{g.expand(std::move(shape))};
  };
  return differentiable(
      "sum", {x}, Saves::Nothing, [&] { return reduce("sum", Reduction::Sum, x, axis, keepdim); }, rule);
}

Tensor amax(const Tensor& x, int axis, bool keepdim) {
  return extreme("amax", Reduction::Max, x, axis, keepdim);
}
Tensor amin(const Tensor& x, int axis, bool keepdim) {
  return extreme("amin", Reduction::Min, x, axis, keepdim);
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
  const Tensor rows = with_axis_moved(x.detach(), axis, x.dim() - 1);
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
  const auto forward = [&] {
    const NodePtr rotated = graph::make_node({.kind = Kind::Rope,
                                              .shape = x.shape(),
                                              .inputs = {operand_node("rope", x, DType::F32, x.shape()),
                                                         operand_node("rope", cos, DType::F32, pairs),
                                                         operand_node("rope", sin, DType::F32, pairs)},
                                              .adjacent = layout == RopeLayout::Adjacent});
    return tensor_of(graph::cast(rotated, x.dtype()), x.device());
  };
  return differentiable("rope", {x, cos, sin}, Saves::Factors, forward,
                        [layout](const Backward& backward) { return rope_gradients(backward, layout); });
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
  Sampled sampled = {
      TensorAccess::whole(Storage::lazy(scores.device(), choice)),
      tensor_of(
          graph::make_node({.kind = Kind::SampleLogProbability, .shape = choice->shape, .inputs = {choice}}),
          scores.device())};
  mark_no_gradient("sample", {logits}, sampled.log_probability);
  return sampled;
}

}  // namespace rondo
