#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace rondo::grammar {

// JSON that keeps the order of members and the digits of numbers, both of which a schema's answers follow.
struct JsonValue {
  enum class Kind : uint8_t { Null, Boolean, Number, String, Array, Object };

  // Throws Error if `text` is malformed, or passes a schema's limits.
  static JsonValue parse(std::string_view text);

  // A member, or null.
  const JsonValue* find(std::string_view name) const;
  // The same for values that JSON Schema calls equal.
  std::string canonical() const;

  Kind kind = Kind::Null;
  std::string text;  // A string's contents, or another scalar's spelling.
  std::string key;   // In the object that holds this.
  std::vector<JsonValue> items;
  std::map<std::string, size_t, std::less<>> members;  // Places in `items`.
};

}  // namespace rondo::grammar
