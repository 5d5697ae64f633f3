#include "nn/functional/common.h"

namespace rondo::functional {

Shape ending_in(Shape shape, int dropped, const Shape& last) {
  shape.resize(shape.size() - dropped);
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

Tensor along_axis(const Tensor& vector, int axis, int rank) {
  Shape shape(rank - axis, 1);
  shape[0] = vector.numel();
  return vector.reshape(shape);
}

Tensor straight_through(const Tensor& hard, const Tensor& soft) {
  return custom_gradient(
      "straight_through", {soft}, Saves::Nothing, [&] { return std::vector{hard.to(soft.dtype()).clone()}; },
      [](const Backward& pass) { return pass.gradients; })[0];
}

Tensor is_first_largest(const Tensor& x, int axis) {
  if (axis < 0) axis += x.dim();
  return argmax(x.detach(), axis, true) == along_axis(count_up(x.size(axis), x.device()), axis, x.dim());
}

Tensor linear_in_f32(const Tensor& x, const Tensor& weight) {
  const Autocast off(std::nullopt);
  return linear(widen(x), is_quantized(weight.dtype()) ? weight : widen(weight));
}

Tensor gumbel_noise(const Shape& shape, const Device& device) {
  // The bounds keep the noise finite where the draw is zero, or a GPU's logarithm is inexact near one.
  return -log(clamp(-log(rand(shape, device)), 0x1p-24, 17.5));
}

std::string described(const Tensor& x) {
  return x.defined() ? fmt::format("{} {}", name(x.dtype()), to_string(x.shape())) : "nothing";
}

void check_floats(std::string_view op, std::initializer_list<Tensor> required,
                  std::initializer_list<Tensor> optional) {
  const auto check = [&](const Tensor& x) {
    if (!x.defined()) fail("{}: expected a float tensor, got nothing", op);
    check_float(op, x);
    check_same_device(op, *required.begin(), x);
  };
  for (const Tensor& x : required) check(x);
  for (const Tensor& x : optional) {
    if (x.defined()) check(x);
  }
}

void check_indices(std::string_view op, std::string_view what, const Tensor& indices, const Tensor& beside) {
  if (!indices.defined() || !is_integer(indices.dtype()))
    fail("{}: expected integers for {}, got {}", op, what, described(indices));
  check_same_device(op, beside, indices);
}

void check_shape(std::string_view op, std::string_view what, const Tensor& x, const Shape& expected) {
  if (x.defined() && x.shape() != expected)
    fail("{}: expected shape {} for {}, got {}", op, to_string(expected), what, to_string(x.shape()));
}

void check_broadcasts(std::string_view op, std::string_view what, const Tensor& x, const Shape& to) {
  if (!x.defined()) return;
  bool fits = x.dim() <= std::ssize(to);
  for (int axis = -1; fits && axis >= -x.dim(); --axis)
    fits = x.size(axis) == 1 || x.size(axis) == to.end()[axis];
  if (!fits)
    fail("{}: shape {} of {} does not broadcast to {}", op, to_string(x.shape()), what, to_string(to));
}

void check_rank(std::string_view op, const Tensor& x, int least, int most, std::string_view layout) {
  if (x.dim() < least || x.dim() > most) fail("{}: expected {}, got {}", op, layout, to_string(x.shape()));
}

void check_fraction(std::string_view op, std::string_view what, double value) {
  if (!(value >= 0 && value <= 1)) fail("{}: {} is {}, but must be from 0 to 1", op, what, value);
}

void check_positive(std::string_view op, std::string_view what, double value) {
  if (!(value > 0)) fail("{}: {} is {}, but must be positive", op, what, value);
}

Tensor finish_loss(std::string_view op, const Tensor& losses, LossReduction reduction, const Tensor& input) {
  if (reduction == LossReduction::BatchMean) fail("{}: only kl_div has the reduction batchmean", op);
  const Tensor reduced = reduction == LossReduction::None  ? losses
                         : reduction == LossReduction::Sum ? sum(losses)
                                                           : mean(losses);
  return autocast_type() ? reduced : reduced.to(input.dtype());
}

}  // namespace rondo::functional
