#include "sphere/language/value.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "rondo/ops.h"
#include "sphere/language/budget.h"

namespace rondo::sphere::language {

Value::Value(int64_t rows, int64_t columns, double everywhere, Type type)
    : type_(type), rows_(rows), columns_(columns), uniform_(everywhere) {
  Budget::checked_size(rows, columns);
}

Value::Value(int64_t rows, int64_t columns, std::vector<double> elements, Type type)
    : type_(type), rows_(rows), columns_(columns) {
  if (elements.size() == 1) {
    uniform_ = elements[0];
  } else {
    host_ = std::make_shared<Host>(Host{std::move(elements)});
  }
}

Value::Value(Tensor tensor)
    : type_(tensor.dtype() == DType::Bool ? Type::Logical : Type::Number),
      rows_(tensor.size(-1)),
      columns_(tensor.size(-2)) {
  Budget::count_planned_operation();
  // An empty array has nothing that could change.
  if (Budget::checked_size(rows_, columns_) > 0) tensor_ = std::move(tensor);
}

Value::Value(std::shared_ptr<const Closure> closure) : type_(Type::Function), closure_(std::move(closure)) {}

Value Value::of_text(std::string_view text) {
  std::vector<double> codes = allocate(1, std::ssize(text));
  std::ranges::transform(text, codes.begin(), [](char c) { return static_cast<uint8_t>(c); });
  return {text.empty() ? 0 : 1, std::ssize(text), std::move(codes), Type::Text};
}

std::vector<double> Value::allocate(int64_t rows, int64_t columns) {
  const int64_t size = Budget::checked_size(rows, columns);
  Budget::count_elements(size + std::max(rows, columns) * (size == 0));
  return std::vector<double>(size);
}

std::string Value::size_text() const { return Budget::size_text(rows_, columns_); }

std::span<double> Value::edit(int64_t rows, int64_t columns, Type type) {
  const bool keeps_places = rows == rows_ || (columns == 1 && columns_ == 1);
  if (host_ && host_.use_count() == 1 && keeps_places) {
    Budget::count_elements(Budget::checked_size(rows, columns) - size());
    host_->elements.resize(rows * columns);
    host_->uploaded = {};
  } else {
    std::vector<double> elements = allocate(rows, columns);
    for (int64_t i = 0; i < size(); ++i) elements[i / rows_ * rows + i % rows_] = (*this)[i];
    host_ = std::make_shared<Host>(Host{std::move(elements)});
  }
  rows_ = rows;
  columns_ = columns;
  type_ = type;
  return host_->elements;
}

Tensor Value::floats(const Device& device) const {
  if (!is_constant()) return tensor_.to(DType::F32);
  if (is_uniform()) return full({columns_, rows_}, uniform_, DType::F32, device);
  if (!host_->uploaded.defined()) {
    Budget::count_elements(size());
    host_->uploaded =
        tensor(std::vector<float>(host_->elements.begin(), host_->elements.end()), {size()}, device);
  }
  return host_->uploaded.reshape({columns_, rows_});
}

Tensor Value::truths(const Device& device) const {
  return !is_constant() && type_ == Type::Logical ? tensor_ : floats(device) != 0;
}

Tensor Value::as(Type type, const Device& device) const {
  return type == Type::Logical ? truths(device) : floats(device);
}

Operand Value::operand(const Device& device) const {
  return is_constant() && is_scalar() ? Operand((*this)[0]) : Operand(floats(device));
}

Value Value::reshaped(int64_t rows, int64_t columns) const {
  Budget::checked_size(rows, columns);
  Value result = *this;
  result.rows_ = rows;
  result.columns_ = columns;
  if (!is_constant()) result.tensor_ = tensor_.reshape(with_last_axes(tensor_, 2, {columns, rows}));
  return result;
}

const Value& Value::constant(std::string_view what) const {
  if (type_ == Type::Function) fail("{} must be a number, but this is a function", what);
  if (!is_constant()) {
    fail(
        "{} must be constant, but this changes while the model runs. If only a parameter changes it, "
        "declare that with %#constant",
        what);
  }
  return *this;
}

double Value::number(std::string_view what) const {
  if (!constant(what).is_scalar() || type_ == Type::Text)
    fail("{} must be one number, but this is {}", what, type_ == Type::Text ? "a text" : size_text());
  return (*this)[0];
}

int64_t Value::integer(std::string_view what) const { return whole_number(number(what), what); }

std::string Value::text(std::string_view what) const {
  if (type_ != Type::Text) fail("{} must be a text in quotes", what);
  Budget::count_elements(size());
  std::string characters;
  for (int64_t i = 0; i < size(); ++i) characters += static_cast<char>(static_cast<uint8_t>((*this)[i]));
  return characters;
}

Shape with_last_axes(const Tensor& tensor, int replaced, const Shape& last) {
  Shape shape(tensor.shape().begin(), tensor.shape().end() - replaced);
  shape.insert(shape.end(), last.begin(), last.end());
  return shape;
}

int64_t whole_number(double number, std::string_view what) {
  if (number != std::floor(number)) fail("{} must be a whole number, but is {}", what, number);
  if (std::abs(number) > 0x1p53) fail("{} is too large: {}", what, number);
  return static_cast<int64_t>(number);
}

}  // namespace rondo::sphere::language
