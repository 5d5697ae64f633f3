#include "text/jinja/formatting.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/fail.h"
#include "text/jinja/printing.h"

namespace rondo::jinja {
namespace {

constexpr std::string_view kDigits = "0123456789";
// Of a width or a precision.
constexpr size_t kMaxDigits = 4;

// `spec` is in Python's format mini-language, which fmt shares.
void append_formatted(const Value& value, const Text& spec, Text& out) {
  if (spec.empty()) return print(value, out);
  const std::string_view bytes = spec.bytes();
  for (size_t at = 0; at < bytes.size(); ++at)
    if (std::min(bytes.find_first_not_of(kDigits, at), bytes.size()) - at > kMaxDigits || bytes[at] == '{')
      fail("the format '{}' is not supported", bytes);
  const std::string field = fmt::format("{{:{}}}", bytes);
  const bool as_float =
      value.kind() == Value::Kind::Float || std::string_view("eEfFgG").find(bytes.back()) != npos;
  std::string text;
  try {
    if (!value.is_number()) {
      text = fmt::format(fmt::runtime(field), value.bytes());
    } else if (as_float) {
      text = fmt::format(fmt::runtime(field), value.as_number());
    } else {
      text = fmt::format(fmt::runtime(field), value.as_integer());
    }
  } catch (const std::runtime_error&) {
    fail("cannot format {} as '{}'", value.type_name(), bytes);
  }
  out.append(text,
             spec.all_trusted() && (value.is_number() ? bytes.back() != 'c' : value.text().all_trusted()));
}

Value repr(const Value& value) {
  Text text;
  print_repr(value, text);
  return Value(std::move(text));
}

// One `%` directive: its flags, width and precision, and then its type.
void append_directive(const Value& value, const Text& options, char type, Text& out) {
  const size_t width_at = std::min(options.bytes().find_first_not_of("-+ #0"), options.size());
  const std::string_view flags = options.bytes().substr(0, width_at);
  const bool is_text = type == 's' || type == 'r';
  Text spec;
  if (flags.find('-') != npos) {
    spec.append("<");
  } else if (is_text && !options.empty()) {
    spec.append(">");
  }
  for (const std::string_view flag : {"+", " ", "#", "0"})
    if (!is_text && flags.find(flag) != npos) spec.append(flag);
  spec.append(options, width_at, options.size());
  if (is_text) return append_formatted(type == 's' ? to_string(value) : repr(value), spec, out);
  if (type == 'd' || type == 'i') {
    if (value.is_integer()) return append_formatted(Value::integer(value.as_integer()), spec, out);
    spec.append(".0f");
    return append_formatted(Value::real(std::trunc(value.as_number())), spec, out);
  }
  spec.append(std::string(1, type));
  append_formatted(value, spec, out);
}

const Value& positional(const Values& values, size_t index) {
  if (index >= values.size()) fail("the format needs more than {} values", values.size());
  return values[index];
}

}  // namespace

Text format_percent(const Text& pattern, const Value& values) {
  const std::string_view bytes = pattern.bytes();
  const Value tuple = values.kind() == Value::Kind::Tuple ? values : Value(Values{values});
  Text out;
  size_t used = 0;
  size_t at = 0;
  for (size_t percent = 0; (percent = bytes.find('%', at)) != npos; ++at) {
    out.append(pattern, at, percent);
    size_t options = percent + 1;
    const Value* named = nullptr;
    if (const size_t close = bytes.substr(options).starts_with('(') ? bytes.find(')', options) : npos;
        close != npos) {
      const std::string_view name = bytes.substr(options + 1, close - options - 1);
      named = values.find(Value::string(name));
      if (named == nullptr) fail("the format needs a value named '{}'", name);
      options = close + 1;
    }
    at = bytes.find_first_not_of("-+ #.0123456789", options);
    if (at == npos) fail("the format ends inside a '%' field");
    if (bytes[at] == '%') {
      out.append(pattern, at, at + 1);
    } else {
      append_directive(named != nullptr ? *named : positional(tuple.items(), used++),
                       pattern.slice(options, at), bytes[at], out);
    }
  }
  if (used < tuple.length() && !values.is_dict())
    fail("the format uses {} of {} values", used, tuple.length());
  out.append(pattern, at, bytes.size());
  return out;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view bytes = pattern.bytes();
  Text out;
  size_t used = 0;
  size_t at = 0;
  for (size_t open = 0; (open = bytes.find_first_of("{}", at)) != npos;) {
    if (open + 1 < bytes.size() && bytes[open + 1] == bytes[open]) {
      out.append(pattern, at, open + 1);
      at = open + 2;
      continue;
    }
    const size_t close = bytes.find('}', open);
    if (close == open || close == npos) fail("the format has an unmatched '{}'", bytes[open]);
    out.append(pattern, at, open);
    at = close + 1;

    const size_t colon = bytes.find_first_of(":}", open);
    std::string_view name = bytes.substr(open + 1, colon - open - 1);
    const bool as_repr = name.ends_with("!r");
    if (as_repr || name.ends_with("!s")) name.remove_suffix(2);
    size_t index = name.empty() ? used++ : npos;
    std::from_chars(name.data(), name.data() + name.size(), index);
    const Value value = name.find_first_not_of(kDigits) == npos ? positional(arguments.positional, index)
                                                                : arguments.keyword(name).require_defined();
    append_formatted(as_repr ? repr(value) : value, pattern.slice(colon + 1, close), out);
  }
  out.append(pattern, at, bytes.size());
  return out;
}

}  // namespace rondo::jinja
