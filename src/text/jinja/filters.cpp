// Jinja's filters of strings and numbers, with the `tojson` of `transformers`.

#include <charconv>
#include <cmath>
#include <optional>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace rondo::jinja {
namespace {

// A string as it is, or that many spaces.
Text indentation(const Value& width) {
  return (width.is_string() ? width : apply(Operator::Multiply, Value::string(" "), width)).text();
}

template <Case wanted>
Value case_filter(const Value& self, const Arguments& /*arguments*/) {
  return Value(change_case(to_string(self).text(), wanted));
}

Value default_filter(const Value& self, const Arguments& arguments) {
  const auto [fallback, boolean] = arguments.bind("default_value", "boolean");
  if (!self.is_undefined() && (!boolean.truthy() || self.truthy())) return self;
  return fallback.is_undefined() && arguments.positional.empty() ? Value::string("") : fallback;
}

Value format(const Value& self, const Arguments& arguments) {
  const Value values = arguments.keywords.empty() ? Value(arguments.positional, Value::Kind::Tuple)
                                                  : Value(arguments.keywords);
  return Value(format_percent(to_string(self).text(), values));
}

Value indent(const Value& self, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind("width", "first", "blank");
  const Text prefix = given(width) ? indentation(width) : Text("    ");
  Text whole = self.text();
  whole.append("\n");
  const Values lines = split_lines(whole, false);
  Text out;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) out.append("\n");
    if (i == 0 ? first.truthy() : blank.truthy() || lines[i].truthy()) out.append(prefix);
    out.append(lines[i].text());
  }
  return Value(std::move(out), self.kind());
}

Value replace_filter(const Value& self, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind("old", "new", "count");
  return Value(replace(to_string(self).text(), to_string(old).bytes(), to_string(replacement).text(),
                       given(count) ? count.as_integer() : -1));
}

Value tojson(const Value& self, const Arguments& arguments) {
  const auto [ensure_ascii, width, separators, sort_keys] =
      arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
  JsonStyle style{.ensure_ascii = ensure_ascii.truthy(),
                  .sort_keys = sort_keys.truthy(),
                  .item_separator = Text(given(width) ? "," : ", "),
                  .key_separator = Text(": ")};
  if (given(width)) style.indent = indentation(width);
  if (given(separators)) {
    if (separators.items().size() != 2)
      fail("tojson: expected two separators, got {}", separators.items().size());
    style.item_separator = separators.items()[0].text();
    style.key_separator = separators.items()[1].text();
  }
  return Value(to_json(self, style));
}

Value trim(const Value& self, const Arguments& arguments) {
  const Value string = to_string(self);
  return Value(strip(string.text(), arguments.bind("chars")[0], Side::Both), string.kind());
}

// The number that a whole string spells, spaces aside.
template <typename Number, typename... Base>
std::optional<Number> parse_number(const Value& string, Base... base) {
  const Text text = strip(string.text(), Value(), Side::Both);
  const std::string_view digits = text.bytes().substr(text.bytes().starts_with('+') ? 1 : 0);
  Number number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return number;
}

std::optional<double> number_in(const Value& value) {
  if (value.require_defined().is_number()) return value.as_number();
  return value.is_string() ? parse_number<double>(value) : std::nullopt;
}

Value float_filter(const Value& self, const Arguments& arguments) {
  const auto [fallback] = arguments.bind("default");
  if (const auto number = number_in(self)) return Value::real(*number);
  return fallback.is_undefined() ? Value::real(0) : fallback;
}

Value int_filter(const Value& self, const Arguments& arguments) {
  const auto [fallback, base] = arguments.bind("default", "base");
  if (self.is_integer()) return Value::integer(self.as_integer());
  const int64_t radix = given(base) ? base.as_integer() : 10;
  if (self.is_string() && radix >= 2 && radix <= 36)
    if (const auto number = parse_number<int64_t>(self, static_cast<int>(radix)))
      return Value::integer(*number);
  if (const auto number = number_in(self); number && std::isfinite(*number)) {
    if (std::abs(*number) >= 0x1p63) fail("int: {} does not fit in 64 bits", *number);
    return Value::integer(static_cast<int64_t>(*number));
  }
  return fallback.is_undefined() ? Value::integer(0) : fallback;
}

Value round_filter(const Value& self, const Arguments& arguments) {
  const auto [precision, method] = arguments.bind("precision", "method");
  const int64_t digits = given(precision) ? precision.as_integer() : 0;
  const std::string_view how = given(method) ? method.bytes() : "common";
  const double scale = std::pow(10.0, digits);
  const double number = self.as_number();
  if (how == "ceil") return Value::real(std::ceil(number * scale) / scale);
  if (how == "floor") return Value::real(std::floor(number * scale) / scale);
  if (how != "common") fail("round: the method must be common, ceil or floor, not '{}'", how);
  if (digits < 0) {
    const Value rounded =
        Value::real(std::nearbyint(number * scale) * std::pow(10.0, -static_cast<double>(digits)));
    return self.is_integer() ? int_filter(rounded, {}) : rounded;
  }
  if (self.is_integer() || std::isinf(scale)) return self;
  // Through decimal text, as Python does: scaling first would round twice.
  return float_filter(Value::string(fmt::format("{:.{}f}", number, digits)), {});
}

Value abs_filter(const Value& self, const Arguments& /*arguments*/) {
  return self.as_number() < 0 ? apply(Operator::Subtract, Value::integer(0), self) : self;
}

Value escape(const Value& self, const Arguments& /*arguments*/) { return escape_html(self); }

constexpr NamedBuiltin kFilters[] = {
    {"abs", abs_filter},
    {"capitalize", case_filter<Case::Capitalized>},
    {"d", default_filter},
    {"default", default_filter},
    {"e", escape},
    {"escape", escape},
    {"float", float_filter},
    {"format", format},
    {"indent", indent},
    {"int", int_filter},
    {"lower", case_filter<Case::Lower>},
    {"replace", replace_filter},
    {"round", round_filter},
    {"safe",
     [](const Value& self, const Arguments&) { return Value(to_string(self).text(), Value::Kind::Markup); }},
    {"string", [](const Value& self, const Arguments&) { return to_string(self); }},
    {"title", case_filter<Case::FilterTitle>},
    {"tojson", tojson},
    {"trim", trim},
    {"upper", case_filter<Case::Upper>},
};

}  // namespace

Builtin filter_named(std::string_view name) {
  if (const Builtin filter = find_builtin(kFilters, name)) return filter;
  if (const Builtin filter = find_sequence_filter(name)) return filter;
  fail("there is no filter named '{}'", name);
}

}  // namespace rondo::jinja
