#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "rondo/autograd.h"

// What the built-in operations give themselves gradients with. Where nothing records, these allocate nothing.
namespace rondo {

// The tensors may be undefined.
using Inputs = std::initializer_list<std::reference_wrapper<const Tensor>>;

namespace autograd {

struct Record;

bool records(Inputs inputs);
Tensor record_one(std::string_view op, Inputs inputs, Saves saves, const std::function<Tensor()>& forward,
                  GradientRule rule);

}  // namespace autograd

// As custom_gradient, for one result. With Saves::Nothing, the rule must capture no tensor.
template <typename Forward, typename Rule>
Tensor differentiable(std::string_view op, Inputs inputs, Saves saves, const Forward& forward, Rule rule) {
  if (!autograd::records(inputs)) return forward();
  return autograd::record_one(op, inputs, saves, std::cref(forward), std::move(rule));
}

// The rule of a copy, a conversion or a broadcast.
std::vector<Tensor> pass_gradient(const Backward& backward);

// Makes it an error to differentiate through y, which `op` has just made or mutated.
void mark_no_gradient(std::string_view op, Inputs inputs, const Tensor& y);

// x summed over the axes along which `shape` is broadcast to it.
Tensor sum_to(const Tensor& x, const Shape& shape);

// Which elements of a tensor a mutation replaces. With no functions, all of them.
struct MutatedPart {
  std::function<Tensor(const Tensor&)> read;
  std::function<void(const Tensor&)> clear;
};

// Whether mutating x from `source`, which may be undefined, must be recorded. Throws for a leaf.
bool records_mutation(std::string_view op, const Tensor& x, const Tensor& source);
void record_mutation(std::string_view op, const Tensor& x, const Tensor& source, MutatedPart part);

}  // namespace rondo
