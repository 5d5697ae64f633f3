// The methods of Python's str, dict and list that change nothing.

#include <algorithm>

#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace rondo::jinja {
namespace {

int64_t limit_of(const Value& argument) { return given(argument) ? argument.as_integer() : -1; }

// self[start:end], for the methods that take such bounds.
Value window(const Value& self, const Value& start, const Value& end) {
  if (!given(start) && !given(end)) return self;
  return get_slice(self, given(start) ? start : Value::none(), given(end) ? end : Value::none(),
                   Value::none());
}

template <Side side>
Value strip_method(const Value& self, const Arguments& arguments) {
  return Value(strip(self.text(), arguments.bind("chars")[0], side));
}

template <Case wanted>
Value case_method(const Value& self, const Arguments& /*arguments*/) {
  return Value(change_case(self.text(), wanted));
}

template <Side side>
Value split_method(const Value& self, const Arguments& arguments) {
  const auto [separator, limit] = arguments.bind("sep", "maxsplit");
  return Value((side == Side::Left ? split : split_from_right)(self.text(), separator, limit_of(limit)));
}

template <Side side>
Value partition(const Value& self, const Arguments& arguments) {
  const auto [separator] = arguments.bind("sep");
  const Text& text = self.text();
  size_t begin = side == Side::Left ? find_bytes(text.bytes(), separator.bytes())
                                    : find_last(text.bytes(), separator.bytes());
  size_t end = begin + separator.text().size();
  if (begin == npos) begin = end = side == Side::Left ? text.size() : 0;
  return Value(
      Values{Value(text.slice(0, begin)), Value(text.slice(begin, end)), Value(text.slice(end, text.size()))},
      Value::Kind::Tuple);
}

bool has_affix(const Value& string, const Value& affix, Side side) {
  charge_bytes(affix.text().size());
  return side == Side::Left ? string.bytes().starts_with(affix.bytes())
                            : string.bytes().ends_with(affix.bytes());
}

template <Side side>
Value affix_test(const Value& self, const Arguments& arguments) {
  const auto [affix, start, end] = arguments.bind("affix", "start", "end");
  const Value string = window(self, start, end);
  if (affix.kind() != Value::Kind::Tuple) return Value::boolean(has_affix(string, affix, side));
  return Value::boolean(std::any_of(affix.items().begin(), affix.items().end(),
                                    [&](const Value& choice) { return has_affix(string, choice, side); }));
}

template <Side side>
Value remove_affix(const Value& self, const Arguments& arguments) {
  const auto [affix] = arguments.bind("affix");
  if (!has_affix(self, affix, side)) return self;
  const size_t begin = side == Side::Left ? affix.text().size() : 0;
  return Value(self.text().slice(begin, begin + self.text().size() - affix.text().size()));
}

template <Side side>
Value find_substring(const Value& self, const Arguments& arguments) {
  const auto [needle, start, end] = arguments.bind("sub", "start", "end");
  const Value string = window(self, start, end);
  const size_t at = side == Side::Left ? find_bytes(string.bytes(), needle.bytes())
                                       : find_last(string.bytes(), needle.bytes());
  if (at == npos) return Value::integer(-1);
  const size_t skipped = given(start) ? window(self, Value(), start).length() : 0;
  return Value::integer(static_cast<int64_t>(skipped + count_characters(string.bytes().substr(0, at))));
}

template <Side side>
Value index_substring(const Value& self, const Arguments& arguments) {
  Value index = find_substring<side>(self, arguments);
  if (index.as_integer() < 0) fail("index: the substring is not found");
  return index;
}

Value count_substrings(const Value& self, const Arguments& arguments) {
  const auto [needle, start, end] = arguments.bind("sub", "start", "end");
  const Value string = window(self, start, end);
  if (needle.bytes().empty()) return Value::integer(static_cast<int64_t>(string.length() + 1));
  return Value::integer(std::ssize(split(string.text(), needle, -1)) - 1);
}

Value replace_method(const Value& self, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind("old", "new", "count");
  return Value(replace(self.text(), old.bytes(), replacement.text(), limit_of(count)));
}

Value join_method(const Value& self, const Arguments& arguments) {
  const Value list = arguments.bind("iterable")[0].iterate();
  for (const Value& item : list.items())
    if (!item.is_string()) fail("join: expected strings, got {}", item.type_name());
  return Value(join(self.text(), list.items()));
}

size_t count_matching(const Value& string, bool (*matches)(char32_t)) {
  const std::string_view bytes = string.bytes();
  charge_bytes(bytes.size());
  size_t count = 0;
  for (size_t at = 0; at < bytes.size(); at = next_character(bytes, at))
    count += matches(decode(bytes, at)) ? 1 : 0;
  return count;
}

template <bool (*matches)(char32_t)>
Value all_characters(const Value& self, const Arguments& /*arguments*/) {
  return Value::boolean(self.length() > 0 && count_matching(self, matches) == self.length());
}

template <bool (*wanted)(char32_t), bool (*other)(char32_t)>
Value only_case(const Value& self, const Arguments& /*arguments*/) {
  return Value::boolean(count_matching(self, wanted) > 0 && count_matching(self, other) == 0);
}

bool is_alphanumeric(char32_t character) { return is_alpha(character) || is_digit(character); }

constexpr NamedBuiltin kStringMethods[] = {
    {"capitalize", case_method<Case::Capitalized>},
    {"count", count_substrings},
    {"endswith", affix_test<Side::Right>},
    {"find", find_substring<Side::Left>},
    {"format", [](const Value& self,
                  const Arguments& arguments) { return Value(format_braces(self.text(), arguments)); }},
    {"index", index_substring<Side::Left>},
    {"isalnum", all_characters<is_alphanumeric>},
    {"isalpha", all_characters<is_alpha>},
    {"isdigit", all_characters<is_digit>},
    {"islower", only_case<is_lower, is_upper>},
    {"isspace", all_characters<is_space>},
    {"isupper", only_case<is_upper, is_lower>},
    {"join", join_method},
    {"lower", case_method<Case::Lower>},
    {"lstrip", strip_method<Side::Left>},
    {"partition", partition<Side::Left>},
    {"removeprefix", remove_affix<Side::Left>},
    {"removesuffix", remove_affix<Side::Right>},
    {"replace", replace_method},
    {"rfind", find_substring<Side::Right>},
    {"rindex", index_substring<Side::Right>},
    {"rpartition", partition<Side::Right>},
    {"rsplit", split_method<Side::Right>},
    {"rstrip", strip_method<Side::Right>},
    {"split", split_method<Side::Left>},
    {"splitlines",
     [](const Value& self, const Arguments& arguments) {
       return Value(split_lines(self.text(), arguments.bind("keepends")[0].truthy()));
     }},
    {"startswith", affix_test<Side::Left>},
    {"strip", strip_method<Side::Both>},
    {"title", case_method<Case::Title>},
    {"upper", case_method<Case::Upper>},
};

Value refuse_change(const Value& self, const Arguments& /*arguments*/) {
  fail("a template cannot change a {} in place", self.type_name());
}

Value copy(const Value& self, const Arguments& /*arguments*/) { return self; }

Value get(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind("key", "default");
  if (const Value* value = self.find(key)) return *value;
  return arguments.positional.size() > 1 ? fallback : Value::none();
}

Value dict_items(const Value& self, const Arguments& /*arguments*/) {
  Values pairs;
  for (const auto& [key, value] : self.entries()) pairs.emplace_back(Values{key, value}, Value::Kind::Tuple);
  return Value(std::move(pairs));
}

Value values(const Value& self, const Arguments& /*arguments*/) {
  Values all;
  for (const auto& entry : self.entries()) all.push_back(entry.second);
  return Value(std::move(all));
}

constexpr NamedBuiltin kDictMethods[] = {
    {"copy", copy},        {"get", get},
    {"items", dict_items}, {"keys", [](const Value& self, const Arguments&) { return self.iterate(); }},
    {"values", values},
};

Value index_item(const Value& self, const Arguments& arguments) {
  const auto [wanted] = arguments.bind("value");
  for (size_t i = 0; i < self.length(); ++i)
    if (equal(self.items()[i], wanted)) return Value::integer(static_cast<int64_t>(i));
  fail("index: the value is not in the list");
}

Value count_items(const Value& self, const Arguments& arguments) {
  const Value wanted = arguments.bind("value")[0];
  return Value::integer(std::count_if(self.items().begin(), self.items().end(),
                                      [&](const Value& item) { return equal(item, wanted); }));
}

constexpr NamedBuiltin kListMethods[] = {
    {"append", refuse_change}, {"copy", copy},
    {"count", count_items},    {"extend", refuse_change},
    {"index", index_item},     {"insert", refuse_change},
    {"pop", refuse_change},    {"remove", refuse_change},
};

}  // namespace

Builtin find_method(const Value& self, std::string_view name) {
  if (self.is_string()) return find_builtin(kStringMethods, name);
  if (self.is_dict()) return find_builtin(kDictMethods, name);
  return self.is_list() ? find_builtin(kListMethods, name) : nullptr;
}

}  // namespace rondo::jinja
