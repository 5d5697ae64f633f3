#include <functional>

#include "nn/functional/common.h"
#include "rondo/functional_extras.h"
#include "rondo/math.h"

namespace rondo {
namespace {

using namespace functional;

using Curve = std::function<Tensor(const Tensor&)>;

// A function with its derivative, both in f32. Giving the derivative settles what happens at a kink, and
// keeps the overflow of a branch that is not taken out of the gradient.
Tensor activate(std::string_view op, const Tensor& x, const Curve& value, const Curve& slope) {
  check_floats(op, {x});
  return custom_gradient(
      op, {x}, Saves::Inputs, [&] { return std::vector{value(widen(x)).to(x.dtype())}; },
      [slope](const Backward& pass) {
        return std::vector{widen(pass.gradients[0]) * slope(widen(pass.inputs[0]))};
      })[0];
}

// scale * x above zero, and scale * alpha * (exp(rate * x) - 1) below it.
Tensor exponential_unit(std::string_view op, const Tensor& input, double scale, double alpha, double rate) {
  return activate(
      op, input, [=](const Tensor& x) { return scale * where(x > 0, x, alpha * expm1(rate * x)); },
      [=](const Tensor& x) {
        return where(x > 0, scale, scale * alpha * rate * exp(rate * where(x > 0, 0, x)));
      });
}

Tensor clip_between(std::string_view op, const Tensor& input, double low, double high) {
  return activate(
      op, input, [=](const Tensor& x) { return clamp(x, low, high); },
      [=](const Tensor& x) { return widen((x > low) & (x < high)); });
}

Tensor shrink_toward_zero(std::string_view op, const Tensor& input, double lambda, double by) {
  return activate(
      op, input, [=](const Tensor& x) { return where(abs(x) <= lambda, 0, where(x > 0, x - by, x + by)); },
      [=](const Tensor& x) { return widen(~(abs(x) <= lambda)); });
}

Tensor log_one_plus_exp(const Tensor& x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

struct GatedHalves {
  Tensor up, gate;
};

GatedHalves gated_halves(std::string_view op, const Tensor& x, int axis) {
  const int64_t size = x.shape()[check_axis(op, x, axis)];
  if (size % 2 != 0) fail("{}: axis {} of {} must have an even size", op, axis, to_string(x.shape()));
  return {x.slice(axis, 0, size / 2), x.slice(axis, size / 2, size)};
}

Tensor gated_unit(std::string_view op, const GatedHalves& halves, const Curve& activation) {
  check_floats(op, {halves.gate, halves.up});
  broadcast_shapes(op, halves.gate.shape(), halves.up.shape());
  return (activation(widen(halves.gate)) * widen(halves.up))
      .to(promote(op, halves.gate.dtype(), halves.up.dtype()));
}

}  // namespace

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return activate(
      "leaky_relu", x, [=](const Tensor& y) { return where(y > 0, y, y * negative_slope); },
      [=](const Tensor& y) { return where(y > 0, 1.0, negative_slope); });
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  check_floats("prelu", {x, weight});
  const bool shared = weight.numel() == 1;
  if (weight.dim() > 1 || (!shared && (x.dim() < 2 || weight.numel() != x.size(1)))) {
    fail("prelu: an input {} needs one slope or one for each channel, got {}", to_string(x.shape()),
         to_string(weight.shape()));
  }
  const Tensor slope = widen(shared ? weight.reshape({}) : along_axis(weight, 1, x.dim()));
  return (widen(x) * where(x > 0, 1, slope)).to(x.dtype());
}

Tensor elu(const Tensor& x, double alpha) { return exponential_unit("elu", x, 1, alpha, 1); }

Tensor celu(const Tensor& x, double alpha) {
  if (alpha == 0) fail("celu: alpha is zero");
  return exponential_unit("celu", x, 1, alpha, 1 / alpha);
}

// Klambauer, Unterthiner, Mayr and Hochreiter, 2017.
Tensor selu(const Tensor& x) {
  return exponential_unit("selu", x, 1.0507009873554805, 1.6732632423543772, 1);
}

Tensor hardtanh(const Tensor& x, double low, double high) {
  if (!(low <= high)) fail("hardtanh: the lower bound {} is above the upper bound {}", low, high);
  return clip_between("hardtanh", x, low, high);
}

Tensor relu6(const Tensor& x) { return clip_between("relu6", x, 0, 6); }
Tensor hardshrink(const Tensor& x, double lambda) { return shrink_toward_zero("hardshrink", x, lambda, 0); }

Tensor softshrink(const Tensor& x, double lambda) {
  if (!(lambda >= 0)) fail("softshrink: lambda is {}, but must not be negative", lambda);
  return shrink_toward_zero("softshrink", x, lambda, lambda);
}

Tensor hardsigmoid(const Tensor& x) {
  return activate(
      "hardsigmoid", x, [](const Tensor& y) { return clamp(y + 3, 0, 6) / 6; },
      [](const Tensor& y) { return where(abs(y) < 3, 1.0 / 6, 0.0); });
}

Tensor hardswish(const Tensor& x) {
  return activate(
      "hardswish", x, [](const Tensor& y) { return y * (clamp(y + 3, 0, 6) / 6); },
      [](const Tensor& y) { return where(y <= -3, 0, where(y >= 3, 1, y / 3 + 0.5)); });
}

Tensor softplus(const Tensor& x, double beta, double threshold) {
  if (beta == 0) fail("softplus: beta is zero");
  return activate(
      "softplus", x,
      [=](const Tensor& y) { return where(beta * y > threshold, y, log_one_plus_exp(beta * y) / beta); },
      [=](const Tensor& y) { return where(beta * y > threshold, 1, sigmoid(beta * y)); });
}

Tensor softsign(const Tensor& x) {
  return activate(
      "softsign", x, [](const Tensor& y) { return y / (1 + abs(y)); },
      [](const Tensor& y) { return square(1 / (1 + abs(y))); });
}

Tensor logsigmoid(const Tensor& x) {
  return activate(
      "logsigmoid", x, [](const Tensor& y) { return -log_one_plus_exp(-y); },
      [](const Tensor& y) { return sigmoid(-y); });
}

Tensor mish(const Tensor& x) {
  check_floats("mish", {x});
  return (widen(x) * tanh(softplus(widen(x)))).to(x.dtype());
}

Tensor gcu(const Tensor& x) {
  return activate(
      "gcu", x, [](const Tensor& y) { return y * cos(y); },
      [](const Tensor& y) { return cos(y) - y * sin(y); });
}

Tensor roswish(const Tensor& x, const Operand& alpha, const Operand& beta) {
  check_floats("roswish", {x}, {alpha.tensor(), beta.tensor()});
  check_broadcasts("roswish", "alpha", alpha.tensor(), x.shape());
  check_broadcasts("roswish", "beta", beta.tensor(), x.shape());
  // sigmoid(z) - 1 / 2 is tanh(z / 2) / 2, which loses no digits near zero.
  const Tensor z = beta * widen(x);
  return (widen(x) * sigmoid(z) + alpha * (0.5 * tanh(0.5 * z))).to(x.dtype());
}

Tensor squareplus(const Tensor& x, double beta) {
  check_positive("squareplus", "beta", beta);
  // Written as relu(x) and what lies above it, it neither cancels nor overflows.
  const double bend = 4 / (beta * beta);
  const auto root = [=](const Tensor& y) { return sqrt(y * y + bend); };
  const auto excess = [=](const Tensor& y) { return bend / 2 / (root(y) + where(y > 0, y, -y)); };
  return activate(
      "squareplus", x, [=](const Tensor& y) { return maximum(y, 0) + excess(y); },
      [=](const Tensor& y) { return where(y > 0, 1 - excess(y) / root(y), excess(y) / root(y)); });
}

Tensor sign_activation(const Tensor& x) {
  check_floats("sign_activation", {x});
  return straight_through(where(x > 0, 1.0, -1.0), x);
}

Tensor glu(const Tensor& x, int axis) { return gated_unit("glu", gated_halves("glu", x, axis), sigmoid); }
Tensor swiglu(const Tensor& gate, const Tensor& up) { return gated_unit("swiglu", {up, gate}, silu); }
Tensor reglu(const Tensor& gate, const Tensor& up) { return gated_unit("reglu", {up, gate}, relu); }

Tensor geglu(const Tensor& gate, const Tensor& up, Gelu form) {
  return gated_unit("geglu", {up, gate}, [=](const Tensor& x) { return gelu(x, form); });
}

Tensor swiglu(const Tensor& x, int axis) {
  return gated_unit("swiglu", gated_halves("swiglu", x, axis), silu);
}
Tensor reglu(const Tensor& x, int axis) { return gated_unit("reglu", gated_halves("reglu", x, axis), relu); }

Tensor geglu(const Tensor& x, int axis, Gelu form) {
  const GatedHalves halves = gated_halves("geglu", x, axis);
  return geglu(halves.gate, halves.up, form);
}

Tensor softmin(const Tensor& x, int axis) {
  check_floats("softmin", {x});
  return softmax(-x, check_axis("softmin", x, axis));
}

Tensor gumbel_softmax(const Tensor& logits, double tau, bool hard, int axis) {
  constexpr std::string_view kOp = "gumbel_softmax";
  check_floats(kOp, {logits});
  check_positive(kOp, "tau", tau);
  axis = check_axis(kOp, logits, axis);
  const Tensor scores = (widen(logits) + gumbel_noise(logits.shape(), logits.device())) / tau;
  const Tensor soft = softmax(scores, axis).to(logits.dtype());
  return hard ? straight_through(is_first_largest(scores, axis), soft) : soft;
}

}  // namespace rondo
