#include "text/jinja/access.h"

#include <algorithm>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/unicode.h"

namespace rondo::jinja {
namespace {

class BoundMethod : public Object {
 public:
  BoundMethod(Value self, Builtin method) : self_(std::move(self)), method_(method) {}
  std::string_view type_name() const override { return "method"; }
  bool callable() const override { return true; }
  Value call(const Arguments& arguments) override { return method_(self_, arguments); }
  int depth() const override { return self_.depth(); }

 private:
  Value self_;
  Builtin method_;
};

Value own_attribute(const Value& value, std::string_view name) {
  if (Object* object = value.object()) return object->attribute(name);
  if (const Builtin method = find_method(value, name))
    return Value(std::make_shared<BoundMethod>(value, method));
  return Value::undefined(name);
}

// Finds the characters of a string, in time proportional to the distance from the last one found.
class CharacterCursor {
 public:
  explicit CharacterCursor(const Value& string)
      : bytes_(string.bytes()), one_byte_each_(string.length() == bytes_.size()) {}

  size_t offset_of(int64_t index) {
    if (one_byte_each_) return index;
    const size_t before = offset_;
    for (; index_ < index; ++index_) offset_ = next_character(bytes_, offset_);
    for (; index_ > index; --index_) offset_ = previous_character(bytes_, offset_);
    charge_bytes(std::max(before, offset_) - std::min(before, offset_));
    return offset_;
  }

 private:
  std::string_view bytes_;
  bool one_byte_each_;
  int64_t index_ = 0;
  size_t offset_ = 0;
};

// Elements begin, begin + step, ... short of end.
Value take(const Value& sequence, int64_t begin, int64_t end, int64_t step) {
  const auto within = [&](int64_t index) { return step > 0 ? index < end : index > end; };
  if (sequence.is_list()) {
    Values items;
    for (int64_t index = begin; within(index); index += step) items.push_back(sequence.items()[index]);
    return Value(std::move(items), sequence.kind());
  }
  CharacterCursor cursor(sequence);
  Text text;
  const int64_t run = step == 1 ? end - begin : 1;
  for (int64_t index = begin; within(index); index += step * run) {
    const size_t offset = cursor.offset_of(index);
    text.append(sequence.text(), offset, cursor.offset_of(index + run));
  }
  return Value(std::move(text), sequence.kind());
}

}  // namespace

Value get_attribute(const Value& value, const Value& name) {
  value.require_defined();
  if (value.is_dict() && find_method(value, name.bytes()) == nullptr) return get_item(value, name);
  return own_attribute(value, name.bytes());
}

Value get_item(const Value& value, const Value& key) {
  value.require_defined();
  if (value.is_dict() && key.kind() != Value::Kind::List && !key.is_dict()) {
    if (const Value* item = value.find(key)) return *item;
  } else if ((value.is_list() || value.is_string()) && key.is_integer()) {
    const auto length = static_cast<int64_t>(value.length());
    const int64_t index = key.as_integer() + (key.as_integer() < 0 ? length : 0);
    if (index < 0 || index >= length) return Value::undefined(fmt::format("item {}", key.as_integer()));
    return value.is_list() ? value.items()[index] : take(value, index, index + 1, 1);
  }
  return key.is_string() ? own_attribute(value, key.bytes()) : Value();
}

Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!value.is_list() && !value.is_string())
    fail("{} cannot be sliced", value.require_defined().type_name());
  const auto length = static_cast<int64_t>(value.length());
  const int64_t stride = step.is_none() ? 1 : std::clamp(step.as_integer(), -length - 1, length + 1);
  if (stride == 0) fail("a slice's step cannot be zero");
  const int64_t lowest = stride > 0 ? 0 : -1;
  const int64_t highest = lowest + length;
  const auto resolve = [&](const Value& bound, int64_t absent) {
    if (bound.is_none()) return absent;
    return std::clamp(bound.as_integer() + (bound.as_integer() < 0 ? length : 0), lowest, highest);
  };
  return take(value, resolve(start, stride > 0 ? lowest : highest),
              resolve(stop, stride > 0 ? highest : lowest), stride);
}

}  // namespace rondo::jinja
