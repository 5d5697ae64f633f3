#include "text/jinja/printing.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace rondo::jinja {
namespace {

// Appends `text`, with each character for which `escape` returns something replaced by that.
template <typename Escape>
void append_escaped(const Text& text, Text& out, Escape escape) {
  size_t copied = 0;
  for (size_t at = 0; at < text.size(); at = next_character(text.bytes(), at)) {
    const std::string escaped = escape(decode(text.bytes(), at));
    if (escaped.empty()) continue;
    out.append(text, copied, at);
    out.append(escaped, text.trusted_at(at));
    copied = next_character(text.bytes(), at);
  }
  out.append(text, copied, text.size());
}

// The escapes that Python and JSON share.
std::string common_escape(char32_t character, char quote) {
  if (character == '\\' || character == static_cast<char32_t>(quote))
    return {'\\', static_cast<char>(character)};
  if (character == '\n') return "\\n";
  if (character == '\r') return "\\r";
  return character == '\t' ? "\\t" : "";
}

std::string float_repr(double number) {
  if (std::isnan(number)) return "nan";
  std::string digits = fmt::format("{}", number);
  if (digits.find_first_not_of("-0123456789") == std::string::npos) digits += ".0";
  return digits;
}

void print_string_repr(const Text& text, Text& out) {
  const auto has = [&](char byte) { return text.bytes().find(byte) != std::string_view::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  out.append(quote);
  append_escaped(text, out, [&](char32_t character) {
    std::string escaped = common_escape(character, quote[0]);
    if (!escaped.empty() || is_printable(character)) return escaped;
    const uint32_t code = character;
    if (code < 0x100) return fmt::format("\\x{:02x}", code);
    return code < 0x10000 ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
  });
  out.append(quote);
}

class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value) {
    if (value.is_string()) {
      write_string(value.text());
    } else if (value.is_list()) {
      write_container("[", value.items(), "]", [&](const Value& item) { write(item); });
    } else if (value.is_dict()) {
      write_dict(value.entries());
    } else {
      out_.append(scalar(value));
    }
  }

 private:
  static std::string scalar(const Value& value) {
    if (value.is_none()) return "null";
    if (value.kind() == Value::Kind::Bool) return value.truthy() ? "true" : "false";
    if (value.is_integer()) return std::to_string(value.as_integer());
    if (!value.is_number()) fail("{} cannot be written as JSON", value.require_defined().type_name());
    const double number = value.as_number();
    if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
    return std::isnan(number) ? "NaN" : float_repr(number);
  }

  void write_string(const Text& text) {
    out_.append("\"");
    append_escaped(text, out_, [&](char32_t character) -> std::string {
      if (character == '\b') return "\\b";
      if (character == '\f') return "\\f";
      std::string escaped = common_escape(character, '"');
      const uint32_t code = character;
      if (!escaped.empty() || (code >= ' ' && (code < 0x7F || !style_.ensure_ascii))) return escaped;
      if (code < 0x10000) return fmt::format("\\u{:04x}", code);
      return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - 0x10000) >> 10), 0xDC00 + (code & 0x3FF));
    });
    out_.append("\"");
  }

  void write_dict(Entries entries) {
    if (style_.sort_keys)
      std::stable_sort(entries.begin(), entries.end(),
                       [](const auto& a, const auto& b) { return less(a.first, b.first); });
    write_container("{", entries, "}", [&](const auto& entry) {
      write(entry.first.is_string() ? entry.first : Value::string(scalar(entry.first)));
      out_.append(style_.key_separator);
      write(entry.second);
    });
  }

  template <typename Items, typename WriteItem>
  void write_container(std::string_view open, const Items& items, std::string_view close,
                       WriteItem write_item) {
    out_.append(open);
    ++level_;
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0) out_.append(style_.item_separator);
      start_line();
      write_item(items[i]);
    }
    --level_;
    if (!items.empty()) start_line();
    out_.append(close);
  }

  void start_line() {
    if (!style_.indent) return;
    out_.append("\n");
    for (int i = 0; i < level_; ++i) out_.append(*style_.indent);
  }

  const JsonStyle& style_;
  Text& out_;
  int level_ = 0;
};

}  // namespace

void print(const Value& value, Text& out) {
  if (value.is_string()) {
    out.append(value.text());
  } else if (!value.is_undefined()) {
    print_repr(value, out);
  }
}

void print_repr(const Value& value, Text& out) {
  using Kind = Value::Kind;
  std::string_view separator;
  switch (value.kind()) {
    case Kind::Undefined:
      return out.append("Undefined");
    case Kind::None:
      return out.append("None");
    case Kind::Bool:
      return out.append(value.truthy() ? "True" : "False");
    case Kind::Int:
      return out.append(std::to_string(value.as_integer()));
    case Kind::Float:
      return out.append(float_repr(value.as_number()));
    case Kind::String:
    case Kind::Markup:
      return print_string_repr(value.text(), out);
    case Kind::List:
    case Kind::Tuple:
      out.append(value.kind() == Kind::List ? "[" : "(");
      for (const Value& item : value.items()) {
        out.append(std::exchange(separator, ", "));
        print_repr(item, out);
      }
      if (value.kind() == Kind::List) return out.append("]");
      return out.append(value.length() == 1 ? ",)" : ")");
    case Kind::Dict:
      out.append("{");
      for (const auto& [key, item] : value.entries()) {
        out.append(std::exchange(separator, ", "));
        print_repr(key, out);
        out.append(": ");
        print_repr(item, out);
      }
      return out.append("}");
    case Kind::Generator:
    case Kind::Object:
      return out.append(fmt::format("<{}>", value.type_name()));
  }
}

Value to_string(const Value& value) {
  if (value.is_string()) return value;
  Text text;
  print(value, text);
  return Value(std::move(text));
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text text;
  JsonWriter(style, text).write(value);
  return text;
}

Value escape_html(const Value& value) {
  if (value.kind() == Value::Kind::Markup) return value;
  Text text;
  append_escaped(to_string(value).text(), text, [](char32_t character) -> std::string {
    switch (character) {
      case '&':
        return "&amp;";
      case '<':
        return "&lt;";
      case '>':
        return "&gt;";
      case '"':
        return "&#34;";
      case '\'':
        return "&#39;";
      default:
        return "";
    }
  });
  return Value(std::move(text), Value::Kind::Markup);
}

}  // namespace rondo::jinja
