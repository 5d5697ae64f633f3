#pragma once

#include <optional>
#include <string>

#include "text/jinja/value.h"

// Values as text. The characters of strings keep their trust; punctuation and numbers are trusted.
namespace rondo::jinja {

// Append Python's str(value) and repr(value).
void print(const Value& value, Text& out);
void print_repr(const Value& value, Text& out);
// str(value) as a string value.
Value to_string(const Value& value);

// The options of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator;
  Text key_separator;
};
Text to_json(const Value& value, const JsonStyle& style);

// Markup, escaped unless it was markup already.
Value escape_html(const Value& value);

}  // namespace rondo::jinja
