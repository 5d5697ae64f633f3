#include "text/grammar/schema/json_value.h"

#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "io/json.h"
#include "text/encodings.h"
#include "text/grammar/limits.h"
#include "text/grammar/schema/decimal.h"

namespace rondo::grammar {
namespace {

// Receives the events of nlohmann's parser.
class JsonBuilder {
 public:
  using Kind = JsonValue::Kind;

  JsonValue result() { return std::move(open_[0].items[0]); }

  bool null() { return scalar(Kind::Null, "null"); }
  bool boolean(bool value) { return scalar(Kind::Boolean, value ? "true" : "false"); }
  bool number_integer(int64_t value) { return scalar(Kind::Number, std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return scalar(Kind::Number, std::to_string(value)); }
  bool number_float(double /*value*/, std::string spelling) {
    std::ranges::replace(spelling, ',', '.');  // The parser puts the locale's point there.
    return scalar(Kind::Number, std::move(spelling));
  }
  bool string(std::string& value) { return scalar(Kind::String, std::move(value)); }
  static bool binary(const nlohmann::json::binary_t& /*value*/) { return false; }
  bool key(std::string& name) {
    key_ = std::move(name);
    return true;
  }
  bool start_array(size_t /*size*/) { return start(Kind::Array); }
  bool start_object(size_t /*size*/) { return start(Kind::Object); }
  bool end_object() { return end_array(); }
  bool end_array() {
    JsonValue value = std::move(open_.back());
    open_.pop_back();
    return add(std::move(value));
  }
  static bool parse_error(size_t /*position*/, const std::string& /*token*/,
                          const std::exception& /*error*/) {
    return false;
  }

 private:
  bool scalar(Kind kind, std::string text) { return add({kind, std::move(text), std::exchange(key_, {})}); }

  bool start(Kind kind) {
    if (open_.size() > kMaxSchemaNesting) fail("the schema is nested more than {} deep", kMaxSchemaNesting);
    open_.push_back({.kind = kind, .key = std::exchange(key_, {})});
    return true;
  }

  // Of members with one name, the last counts.
  bool add(JsonValue value) {
    JsonValue& parent = open_.back();
    size_t place = parent.items.size();
    if (parent.kind == Kind::Object) place = parent.members.emplace(value.key, place).first->second;
    if (place == parent.items.size()) parent.items.emplace_back();
    parent.items[place] = std::move(value);
    return true;
  }

  std::vector<JsonValue> open_{1};  // Below a root that receives the result.
  std::string key_;
};

}  // namespace

JsonValue JsonValue::parse(std::string_view text) {
  if (text.size() > kMaxSchemaBytes)
    fail("the schema has {} bytes; the limit is {}", text.size(), kMaxSchemaBytes);
  JsonBuilder builder;
  if (nlohmann::json::sax_parse(text.begin(), text.end(), &builder)) return builder.result();
  io::parse_json(text, "the schema");  // This words the error.
  fail("the schema is not valid JSON");
}

const JsonValue* JsonValue::find(std::string_view name) const {
  const auto member = members.find(name);
  return member == members.end() ? nullptr : &items[member->second];
}

std::string JsonValue::canonical() const {
  std::string inside;
  switch (kind) {
    case Kind::Number:
      return Decimal::parse(text).text();
    case Kind::String:
      return json_quoted(text);
    case Kind::Array:
      for (const JsonValue& item : items) inside += item.canonical() + ',';
      return '[' + inside + ']';
    case Kind::Object:
      for (const auto& [name, place] : members)
        inside += json_quoted(name) + ':' + items[place].canonical() + ',';
      return '{' + inside + '}';
    default:
      return text;
  }
}

}  // namespace rondo::grammar
