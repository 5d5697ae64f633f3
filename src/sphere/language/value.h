#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rondo/tensor.h"

namespace rondo::sphere::language {

struct Closure;

// A matrix, in one of two forms. A constant is f64 on the host, and is known while the plan is made. The
// other is a tensor [..., columns, rows] of f32 or bool, whose leading axes are a batch that the file never
// sees. So both lie column by column, as in MATLAB.
//
// A Budget must be alive.
class Value {
 public:
  enum class Type : uint8_t { Number, Logical, Text, Function };

  Value() : Value(0, 0, 0.0) {}                  // []
  Value(double number) : Value(1, 1, number) {}  // NOLINT(google-explicit-constructor)
  Value(int64_t rows, int64_t columns, double everywhere, Type type = Type::Number);
  Value(int64_t rows, int64_t columns, std::vector<double> elements, Type type = Type::Number);
  explicit Value(Tensor tensor);
  explicit Value(std::shared_ptr<const Closure> closure);

  static Value logical(bool truth) { return {1, 1, truth ? 1.0 : 0.0, Type::Logical}; }
  static Value of_text(std::string_view text);
  // Zeros for the elements of a constant, within the budget.
  static std::vector<double> allocate(int64_t rows, int64_t columns);

  Type type() const { return type_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t size() const { return rows_ * columns_; }
  int64_t size(int dimension) const { return dimension == 0 ? rows_ : columns_; }
  bool is_scalar() const { return size() == 1; }
  bool is_vector() const { return rows_ == 1 || columns_ == 1; }
  bool is_constant() const { return !tensor_.defined(); }
  std::string size_text() const;

  // Of a constant. One whose elements are known to be equal holds only one.
  bool is_uniform() const { return host_ == nullptr; }
  double operator[](int64_t i) const { return host_ ? host_->elements[i] : uniform_; }
  // Makes the elements this value's own, and adds zeros up to the new size.
  std::span<double> edit(int64_t rows, int64_t columns, Type type);

  // Of a tensor.
  const Device& device() const { return tensor_.device(); }
  bool is_same_tensor(const Value& other) const { return !is_constant() && tensor_.is_same(other.tensor_); }

  // Of either form. A constant is uploaded once.
  Tensor floats(const Device& device) const;
  Tensor truths(const Device& device) const;
  Tensor as(Type type, const Device& device) const;  // Truths for Logical, and otherwise floats.
  Operand operand(const Device& device) const;       // As `floats`, but a constant scalar stays a number.
  Value reshaped(int64_t rows, int64_t columns) const;

  // These throw if the value is something else. `what` is its role: "a size".
  const Value& constant(std::string_view what) const;
  double number(std::string_view what) const;
  int64_t integer(std::string_view what) const;
  std::string text(std::string_view what) const;

  const std::shared_ptr<const Closure>& closure() const { return closure_; }

 private:
  struct Host {
    std::vector<double> elements;
    Tensor uploaded;
  };

  Type type_ = Type::Number;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  double uniform_ = 0;
  std::shared_ptr<Host> host_;
  Tensor tensor_;
  std::shared_ptr<const Closure> closure_;
};

using List = std::vector<Value>;
using Variables = std::map<std::string, Value, std::less<>>;

// The tensor's batch axes, and then `last`, in place of its last `replaced` axes.
Shape with_last_axes(const Tensor& tensor, int replaced, const Shape& last);

// The number, if it is a whole one that an index can hold.
int64_t whole_number(double number, std::string_view what);

}  // namespace rondo::sphere::language
