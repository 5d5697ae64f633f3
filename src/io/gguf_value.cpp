#include "base/fail.h"
#include "io/gguf.h"
#include "io/gguf_types.h"

namespace rondo::io {
namespace {

using gguf::load;

bool is_real(uint32_t type) { return type == gguf::F32 || type == gguf::F64; }
bool is_integer(uint32_t type) { return type <= gguf::I32 || type == gguf::U64 || type == gguf::I64; }
bool is_number(uint32_t type) { return is_real(type) || is_integer(type); }

}  // namespace

bool GgufValue::boolean() const {
  if (is_array_ || type_ != gguf::Bool) fail_as("a bool");
  return bytes_[0] != 0;
}

int64_t GgufValue::integer() const {
  if (is_array_ || !is_integer(type_)) fail_as("an integer");
  return integer_at(0);
}

double GgufValue::number() const {
  if (is_array_ || !is_number(type_)) fail_as("a number");
  return number_at(0);
}

std::string_view GgufValue::string() const {
  if (is_array_ || type_ != gguf::String) fail_as("a string");
  return bytes_.substr(sizeof(uint64_t));
}

std::vector<int64_t> GgufValue::integers() const {
  if (!is_array_ || !is_integer(type_)) fail_as("an array of integers");
  std::vector<int64_t> values(size_);
  for (int64_t i = 0; i < size_; ++i) values[i] = integer_at(i);
  return values;
}

std::vector<float> GgufValue::numbers() const {
  if (!is_array_ || !is_number(type_)) fail_as("an array of numbers");
  std::vector<float> values(size_);
  for (int64_t i = 0; i < size_; ++i) values[i] = static_cast<float>(number_at(i));
  return values;
}

std::vector<std::string_view> GgufValue::strings() const {
  if (!is_array_ || type_ != gguf::String) fail_as("an array of strings");
  std::vector<std::string_view> values(size_);
  std::string_view rest = bytes_;
  for (std::string_view& value : values) {
    value = rest.substr(sizeof(uint64_t), load<uint64_t>(rest));
    rest.remove_prefix(sizeof(uint64_t) + value.size());
  }
  return values;
}

std::string GgufValue::describe() const {
  if (is_array_) return fmt::format("array of {} {}", size_, gguf::kTypes[type_].name);
  switch (type_) {
    case gguf::String:
      return std::string(string());
    case gguf::Bool:
      return boolean() ? "true" : "false";
    case gguf::F32:
      return fmt::format("{}", load<float>(bytes_));
    case gguf::F64:
      return fmt::format("{}", load<double>(bytes_));
    case gguf::U64:
      return fmt::format("{}", load<uint64_t>(bytes_));
    default:
      return fmt::format("{}", integer());
  }
}

void GgufValue::fail_as(std::string_view expected) const {
  fail("{} should be {}, but has the type {}{}", origin_, expected, is_array_ ? "array of " : "",
       gguf::kTypes[type_].name);
}

int64_t GgufValue::integer_at(int64_t index) const {
  switch (type_) {
    case gguf::U8:
      return load<uint8_t>(bytes_, index);
    case gguf::I8:
      return load<int8_t>(bytes_, index);
    case gguf::U16:
      return load<uint16_t>(bytes_, index);
    case gguf::I16:
      return load<int16_t>(bytes_, index);
    case gguf::U32:
      return load<uint32_t>(bytes_, index);
    case gguf::I32:
      return load<int32_t>(bytes_, index);
    default:
      const auto value = load<int64_t>(bytes_, index);
      if (type_ == gguf::U64 && value < 0) fail("{} is too large: {}", origin_, static_cast<uint64_t>(value));
      return value;
  }
}

double GgufValue::number_at(int64_t index) const {
  if (type_ == gguf::F32) return load<float>(bytes_, index);
  if (type_ == gguf::F64) return load<double>(bytes_, index);
  return static_cast<double>(integer_at(index));
}

}  // namespace rondo::io
