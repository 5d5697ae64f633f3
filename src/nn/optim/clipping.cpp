#include <cmath>

#include "base/fail.h"
#include "rondo/autograd.h"
#include "rondo/ops.h"
#include "rondo/optim.h"

namespace rondo::nn {
namespace {

std::vector<Tensor> gradients_to_clip(const std::vector<Tensor>& params) {
  std::vector<Tensor> gradients;
  for (const Tensor& parameter : params) {
    if (Tensor gradient = parameter.grad(); gradient.defined() && gradient.numel() > 0)
      gradients.push_back(std::move(gradient));
  }
  return gradients;
}

}  // namespace

Tensor grad_norm(const std::vector<Tensor>& params, double norm_type) {
  const double p = norm_type;
  if (!(p > 0)) fail("the gradients' norm_type is {}, but must be positive", p);
  const NoGrad no_grad;
  Tensor total;
  for (const Tensor& tensor : gradients_to_clip(params)) {
    const Tensor x = tensor.to(DType::F32);
    if (std::isinf(p)) {
      total = total.defined() ? maximum(total, amax(abs(x))) : amax(abs(x));
    } else {
      const Tensor part = sum(p == 2 ? x * x : p == 1 ? abs(x) : pow(abs(x), p));
      total = total.defined() ? total + part : part;
    }
  }
  if (!total.defined())
    return zeros({}, DType::F32, params.empty() ? Device::get_default() : params[0].device());
  return std::isinf(p) || p == 1 ? total : p == 2 ? sqrt(total) : pow(total, 1 / p);
}

Tensor clip_grad_norm_(const std::vector<Tensor>& params, const Operand& max_norm, double norm_type) {
  if (max_norm.is_number() && !(max_norm.number() >= 0))
    fail("clip_grad_norm_: max_norm is {}, but must not be negative", max_norm.number());
  const NoGrad no_grad;
  Tensor norm = grad_norm(params, norm_type);
  const Tensor factor = minimum(max_norm / (norm + 1e-6), 1);
  for (const Tensor& gradient : gradients_to_clip(params)) gradient.mul_(factor);
  return norm;
}

void clip_grad_value_(const std::vector<Tensor>& params, double clip_value) {
  if (!(clip_value >= 0)) fail("clip_grad_value_: clip_value is {}, but must not be negative", clip_value);
  const NoGrad no_grad;
  for (const Tensor& gradient : gradients_to_clip(params))
    gradient.copy_(clamp(gradient, -clip_value, clip_value));
}

}  // namespace rondo::nn
