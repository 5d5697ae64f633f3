// Addition-linear layers, and low-rank adaptation.
#include "nn/functional/common.h"
#include "rondo/functional_extras.h"

namespace rondo {
namespace {

using namespace functional;

void check_layer(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  check_floats(op, {x}, {bias});
  check_same_device(op, x, weight);
  if (x.dim() == 0 || weight.dim() != 2 || weight.size(1) != x.size(-1)) {
    fail("{}: expected x [..., in] and weight [out, in], got {} and {}", op, to_string(x.shape()),
         to_string(weight.shape()));
  }
  check_shape(op, "the bias", bias, {weight.size(0)});
}

// For the rows of own [m, in] and others [n, in], with gradient [m, n]: that of -|own - other|, as [m, in].
Tensor pull_toward(const Tensor& own, const Tensor& others, const Tensor& gradient) {
  const Tensor here = own.unsqueeze(2);
  const Tensor there = others.transpose(0, 1);
  const Tensor push = gradient.unsqueeze(1);
  return sum(where(here < there, push, where(here > there, -push, 0)), 2);
}

// alpha / rank, for an update of a matrix [out, in].
double lora_scale(std::string_view op, const Tensor& weight, int64_t out, int64_t in, const Tensor& a,
                  const Tensor& b, double alpha) {
  check_floats(op, {a, b});
  check_same_device(op, weight, a);
  if (a.dim() != 2 || a.size(0) == 0 || a.size(1) != in || b.shape() != Shape{out, a.size(0)}) {
    fail("{}: a weight {} needs a [rank, {}] and b [{}, rank], got {} and {}", op, to_string(weight.shape()),
         in, out, to_string(a.shape()), to_string(b.shape()));
  }
  return alpha / static_cast<double>(a.size(0));
}

}  // namespace

Tensor addition_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  constexpr std::string_view kOp = "addition_linear";
  check_layer(kOp, x, weight, bias);
  check_float(kOp, weight);
  // Each of the three sums computes its own differences, so that [rows, out, in] is never stored.
  const Tensor rows = widen(x).reshape({numel(ending_in(x.shape(), 1, {})), x.size(-1)});
  const auto forward = [&] { return std::vector{-sum(abs(rows.unsqueeze(1) - widen(weight)), 2)}; };
  const auto rule = [](const Backward& pass) -> std::vector<Tensor> {
    const Tensor& gradient = pass.gradients[0];
    return {
        pass.needed[0] ? pull_toward(pass.inputs[0], pass.inputs[1], gradient) : Tensor(),
        pass.needed[1] ? pull_toward(pass.inputs[1], pass.inputs[0], gradient.transpose(0, 1)) : Tensor()};
  };
  Tensor y = custom_gradient(kOp, {rows, weight}, Saves::Inputs, forward, rule)[0];
  if (bias.defined()) y = y + bias;
  return y.to(x.dtype()).reshape(ending_in(x.shape(), 1, {weight.size(0)}));
}

Tensor lora_linear(const Tensor& x, const Tensor& weight, const Tensor& a, const Tensor& b, double alpha,
                   const Tensor& bias) {
  constexpr std::string_view kOp = "lora_linear";
  check_layer(kOp, x, weight, bias);
  const double scale = lora_scale(kOp, weight, weight.size(0), weight.size(1), a, b, alpha);
  return linear(x, weight, bias) + linear(linear(x, a) * scale, b);
}

Tensor lora_merge(const Tensor& weight, const Tensor& a, const Tensor& b, double alpha) {
  constexpr std::string_view kOp = "lora_merge";
  check_floats(kOp, {weight});
  check_rank(kOp, weight, 2, 2, "a weight [out, in]");
  const double scale = lora_scale(kOp, weight, weight.size(0), weight.size(1), a, b, alpha);
  return (widen(weight) + scale * linear_in_f32(b, a.transpose(0, 1))).to(weight.dtype());
}

Tensor lora_embedding(const Tensor& ids, const Tensor& weight, const Tensor& a, const Tensor& b,
                      double alpha) {
  constexpr std::string_view kOp = "lora_embedding";
  check_rank(kOp, weight, 2, 2, "a weight [count, width]");
  check_indices(kOp, "the ids", ids, weight);
  const double scale = lora_scale(kOp, weight, weight.size(1), weight.size(0), a, b, alpha);
  const Tensor rows = embedding(ids, weight);
  return (widen(rows) + scale * linear_in_f32(embedding(ids, a.transpose(0, 1)), b)).to(rows.dtype());
}

}  // namespace rondo
