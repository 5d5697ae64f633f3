#include "nn/optim/number.h"

#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "rondo/ops.h"
#include "rondo/program.h"

namespace rondo::optim {

Operand Number::operand() const {
  if (!is_known()) return tensor_;
  const bool is_whole = std::abs(value_) <= INT32_MAX && value_ == std::trunc(value_);
  return is_whole ? Operand(static_cast<int32_t>(value_)) : Operand(value_);
}

Number both(const Number& a, const Number& b) { return choose(a, b, 0); }

Number choose(const Number& condition, const Number& a, const Number& b) {
  if (condition.is_known()) return condition.value() != 0 ? a : b;
  if (a.is_known() && b.is_known() && a.value() == b.value()) return a;
  return where(condition.tensor().to(DType::Bool), a.operand(), b.operand());
}

Number quotient(const Number& count, int64_t divisor) {
  if (count.is_known()) return std::floor(count.value() / static_cast<double>(divisor));
  return floor_divide(count.tensor(), divisor);
}

Number power(double base, const Number& exponent) {
  if (exponent.is_known()) return std::pow(base, exponent.value());
  if (base == 0) return choose(0 < exponent, 0, 1);
  return exp(exponent.tensor() * std::log(base));
}

Number half_cosine(const Number& x) {
  if (x.is_known()) return (1 + std::cos(std::numbers::pi * x.value())) / 2;
  // As a square it is never negative, and keeps its digits near zero.
  const Tensor root = sin((1 - x.tensor()) * (std::numbers::pi / 2));
  return root * root;
}

const Device& Ledger::device() const {
  for (const ParamGroup& group : optimizer_.param_groups()) {
    if (!group.params.empty()) return group.params[0].device();
  }
  fail("the schedule's optimiser has no parameters");
}

Number Ledger::read(const Hyperparameter& place) const {
  return is_tracing() ? Number(place.tensor(device())) : Number(place.value());
}

void Ledger::write(Hyperparameter& place, const Number& value) const {
  if (is_tracing()) {
    place = value.is_known() ? full({}, value.value(), DType::F32, device()) : value.tensor();
  } else {
    place = value.is_known() ? value.value() : value.tensor().item();
  }
}

std::vector<double> for_each_group(std::string_view name, const std::vector<double>& values,
                                   const Optimizer& optimizer) {
  const size_t groups = optimizer.param_groups().size();
  if (values.size() == 1) return std::vector<double>(groups, values[0]);
  if (values.size() != groups) fail("{} has {} values, but there are {} groups", name, values.size(), groups);
  return values;
}

}  // namespace rondo::optim
