#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "rondo/ops.h"
#include "rondo/optim.h"

// Scalar arithmetic that is done on the host where it can be, in f64, and on the device otherwise. A schedule
// is written with it once, and serves both eager code and replays.
namespace rondo::optim {

class Number {
 public:
  Number(double value = 0) : value_(value) {}            // NOLINT(google-explicit-constructor)
  Number(Tensor tensor) : tensor_(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)
  explicit Number(const Operand& x) : value_(x.number()), tensor_(x.tensor()) {}

  bool is_known() const { return !tensor_.defined(); }
  double value() const { return value_; }
  const Tensor& tensor() const { return tensor_; }
  // A whole number is an integer, so that arithmetic on an i32 count stays exact.
  Operand operand() const;

  friend Number operator+(const Number& a, const Number& b) { return combine(a, b, std::plus<>()); }
  friend Number operator-(const Number& a, const Number& b) { return combine(a, b, std::minus<>()); }
  friend Number operator*(const Number& a, const Number& b) { return combine(a, b, std::multiplies<>()); }
  friend Number operator/(const Number& a, const Number& b) { return combine(a, b, std::divides<>()); }
  friend Number operator<(const Number& a, const Number& b) { return combine(a, b, std::less<>()); }
  friend Number differ(const Number& a, const Number& b) { return combine(a, b, std::not_equal_to<>()); }

 private:
  template <typename Operation>
  static Number combine(const Number& a, const Number& b, Operation operation) {
    if (a.is_known() && b.is_known()) return static_cast<double>(operation(a.value(), b.value()));
    return operation(a.operand(), b.operand());
  }

  double value_ = 0;
  Tensor tensor_;
};

Number both(const Number& a, const Number& b);
Number choose(const Number& condition, const Number& a, const Number& b);
Number quotient(const Number& count, int64_t divisor);  // Rounded down.
Number power(double base, const Number& exponent);      // Neither is negative.
// (1 + cos(pi x)) / 2, which falls from 1 to 0 as x goes from 0 to 1.
Number half_cosine(const Number& x);

// Reads and writes the hyperparameters of one optimiser: on its device while tracing, else on the host.
class Ledger {
 public:
  explicit Ledger(const Optimizer& optimizer) : optimizer_(optimizer) {}

  Number read(const Hyperparameter& place) const;
  void write(Hyperparameter& place, const Number& value) const;

 private:
  const Device& device() const;

  const Optimizer& optimizer_;
};

// `values` has one for each group, or one for all.
std::vector<double> for_each_group(std::string_view name, const std::vector<double>& values,
                                   const Optimizer& optimizer);

}  // namespace rondo::optim
