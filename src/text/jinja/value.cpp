#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>

#include "base/fail.h"
#include "text/jinja/limits.h"
#include "text/jinja/unicode.h"

namespace rondo::jinja {
namespace {

// The steps that a new string or container costs, in proportion to its memory.
constexpr size_t kAllocationSteps = 3;

struct Dict {
  Entries entries;
  std::unordered_map<std::string, size_t> positions;
};

}  // namespace

Value::Value(Text text, Kind kind)
    : kind_(kind), scalar_(static_cast<int64_t>(count_characters(text.bytes()))) {
  charge(kAllocationSteps);
  data_ = std::make_shared<Text>(std::move(text));
}

Value::Value(Values items, Kind kind) : kind_(kind), depth_(1) {
  charge(kAllocationSteps + items.size());
  for (const Value& item : items) contain(item.depth_);
  data_ = std::make_shared<Values>(std::move(items));
}

Value::Value(Entries entries) : kind_(Kind::Dict), depth_(1) {
  charge(kAllocationSteps * (1 + entries.size()));
  auto dict = std::make_shared<Dict>();
  for (auto& [key, value] : entries) {
    contain(std::max(key.depth_, value.depth_));
    const auto [position, is_new] = dict->positions.try_emplace(hash_key(key), dict->entries.size());
    if (is_new) dict->entries.emplace_back(std::move(key), Value());
    dict->entries[position->second].second = std::move(value);
  }
  data_ = std::move(dict);
}

Value::Value(std::shared_ptr<Object> object) : kind_(Kind::Object) {
  charge(kAllocationSteps);
  contain(object->depth());
  data_ = std::move(object);
}

void Value::contain(int inner_depth) {
  if (inner_depth >= kMaxNesting) fail("a value is nested deeper than the limit of {}", kMaxNesting);
  depth_ = std::max(depth_, inner_depth + 1);
}

Value Value::undefined(std::string_view name) {
  Value value;
  value.data_ = std::make_shared<Text>(name);
  return value;
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::None;
  return value;
}

Value Value::boolean(bool value) {
  Value result = integer(value ? 1 : 0);
  result.kind_ = Kind::Bool;
  return result;
}

Value Value::integer(int64_t value) {
  Value result;
  result.kind_ = Kind::Int;
  result.scalar_ = value;
  return result;
}

Value Value::real(double value) {
  Value result = integer(std::bit_cast<int64_t>(value));
  result.kind_ = Kind::Float;
  return result;
}

Value Value::string(std::string_view bytes, bool trusted) { return Value(Text(bytes, trusted)); }

std::string_view Value::type_name() const {
  static constexpr std::array<std::string_view, 11> kNames = {
      "undefined", "none", "bool", "int", "float", "str", "str", "list", "tuple", "generator", "dict"};
  return kind_ == Kind::Object ? object()->type_name() : kNames.at(static_cast<size_t>(kind_));
}

const Value& Value::require_defined() const {
  if (!is_undefined()) return *this;
  if (!data_) fail("a value is undefined");
  fail("'{}' is undefined", static_cast<const Text*>(data_.get())->bytes());
}

void Value::fail_expecting(std::string_view expected) const {
  fail("expected {}, got {}", expected, require_defined().type_name());
}

int64_t Value::as_integer() const {
  if (!is_integer()) fail_expecting("an integer");
  return scalar_;
}

double Value::as_number() const {
  if (!is_number()) fail_expecting("a number");
  return kind_ == Kind::Float ? std::bit_cast<double>(scalar_) : static_cast<double>(scalar_);
}

const Text& Value::text() const {
  if (!is_string()) fail_expecting("a string");
  return *static_cast<const Text*>(data_.get());
}

const Values& Value::items() const {
  if (!is_list() && kind_ != Kind::Generator) fail_expecting("a list");
  return *static_cast<const Values*>(data_.get());
}

const Entries& Value::entries() const {
  if (!is_dict()) fail_expecting("a dict");
  return static_cast<const Dict*>(data_.get())->entries;
}

const Value* Value::find(const Value& key) const {
  const Entries& all = entries();
  const auto& positions = static_cast<const Dict*>(data_.get())->positions;
  const auto position = positions.find(hash_key(key));
  return position == positions.end() ? nullptr : &all[position->second].second;
}

Object* Value::object() const { return kind_ == Kind::Object ? static_cast<Object*>(data_.get()) : nullptr; }

bool Value::truthy() const {
  if (is_number()) return as_number() != 0;
  if (kind_ == Kind::Generator || kind_ == Kind::Object) return true;
  return !is_none() && length() > 0;
}

size_t Value::length() const {
  if (is_undefined()) return 0;
  if (is_string()) return scalar_;
  if (is_dict()) return entries().size();
  if (!is_list()) fail("{} has no length", type_name());
  return items().size();
}

Value Value::iterate() const {
  if (is_list() || kind_ == Kind::Generator) return *this;
  Values visited;
  if (is_dict()) {
    for (const auto& entry : entries()) visited.push_back(entry.first);
  } else if (is_string()) {
    for (size_t at = 0; at < text().size(); at = next_character(bytes(), at))
      visited.emplace_back(text().slice(at, next_character(bytes(), at)));
  } else if (!is_undefined()) {
    fail("{} is not iterable", type_name());
  }
  return Value(std::move(visited));
}

Value Object::attribute(std::string_view name) { return Value::undefined(name); }
Value Object::call(const Arguments& /*arguments*/) { fail("{} is not callable", type_name()); }

std::string hash_key(const Value& value) {
  std::string key;
  if (value.is_string()) {
    key = "s" + std::string(value.bytes());
  } else if (value.is_integer()) {
    key = "n" + std::to_string(value.as_integer());
  } else if (value.is_number()) {
    key = fmt::format("n{}", value.as_number());
  } else if (value.kind() == Value::Kind::Tuple) {
    key = "t";
    for (const Value& item : value.items()) {
      const std::string part = hash_key(item);
      key += fmt::format("{}:{}", part.size(), part);
    }
  } else if (value.is_none() || value.is_undefined()) {
    key = value.is_none() ? "0" : "?";
  } else {
    fail("{} cannot be a key", value.type_name());
  }
  charge_bytes(key.size());
  return key;
}

}  // namespace rondo::jinja
