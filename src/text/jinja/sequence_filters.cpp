// Jinja's filters of lists and dicts.

#include <algorithm>
#include <unordered_set>

#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace rondo::jinja {
namespace {

Values list_of(const Value& iterable) {
  const Value list = iterable.iterate();
  charge(list.items().size());
  return list.items();
}

Value generator(Values items) { return Value(std::move(items), Value::Kind::Generator); }

// Follows a path such as "function.name" or "calls.0". Without one, gives the item itself.
Value follow(Value item, const Value& path, const Value& fallback = {}) {
  if (!given(path)) return item;
  for (const Value& part : path.is_string() ? split(path.text(), Value::string("."), -1) : Values{path}) {
    const bool is_index = part.is_string() && find_method(part, "isdigit")(part, {}).truthy();
    item = get_item(item, is_index ? filter_named("int")(part, {}) : part);
    if (item.is_undefined() && given(fallback)) item = fallback;
  }
  return item;
}

Value sort_key(const Value& item, const Value& path, const Value& case_sensitive) {
  Value key = follow(item, path);
  return key.is_string() && !case_sensitive.truthy() ? Value(change_case(key.text(), Case::Lower)) : key;
}

Value sorted(const Value& iterable, const Value& path, const Value& case_sensitive, bool reverse) {
  Values items = list_of(iterable);
  const Values paths = path.is_string() ? split(path.text(), Value::string(","), -1) : Values{path};
  Entries keyed;
  for (const Value& item : items) {
    Values keys;
    for (const Value& one : paths) keys.push_back(sort_key(item, one, case_sensitive));
    keyed.emplace_back(Value(std::move(keys)), item);
  }
  std::stable_sort(keyed.begin(), keyed.end(), [&](const auto& a, const auto& b) {
    return reverse ? less(b.first, a.first) : less(a.first, b.first);
  });
  for (size_t i = 0; i < items.size(); ++i) items[i] = keyed[i].second;
  return Value(std::move(items));
}

Value sort(const Value& self, const Arguments& arguments) {
  const auto [reverse, case_sensitive, path] = arguments.bind("reverse", "case_sensitive", "attribute");
  return sorted(self, path, case_sensitive, reverse.truthy());
}

Value items(const Value& self, const Arguments& /*arguments*/) {
  if (self.is_undefined()) return generator({});
  if (!self.is_dict()) fail("expected a dict, got {}", self.type_name());
  return generator(find_method(self, "items")(self, {}).items());
}

Value dictsort(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] = arguments.bind("case_sensitive", "by", "reverse");
  const std::string_view column = given(by) ? by.bytes() : "key";
  if (column != "key" && column != "value") fail("dictsort: cannot sort by '{}'", column);
  return sorted(items(self.require_defined(), {}), Value::integer(column == "key" ? 0 : 1), case_sensitive,
                reverse.truthy());
}

template <Operator better>
Value extreme(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
  const Values all = list_of(self);
  Value best = all.empty() ? Value() : all[0];
  for (size_t i = 1; i < all.size(); ++i)
    if (apply(better, sort_key(all[i], path, case_sensitive), sort_key(best, path, case_sensitive)).truthy())
      best = all[i];
  return best;
}

Value unique(const Value& self, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
  std::unordered_set<std::string> seen;
  Values kept;
  for (const Value& item : list_of(self))
    if (seen.insert(hash_key(sort_key(item, path, case_sensitive))).second) kept.push_back(item);
  return generator(std::move(kept));
}

Value map(const Value& self, const Arguments& arguments) {
  Values mapped = self.truthy() ? list_of(self) : Values();
  if (arguments.positional.empty()) {
    const auto [path, fallback] = arguments.bind("attribute", "default");
    for (Value& item : mapped) item = follow(item, path.require_defined(), fallback);
  } else {
    const Builtin filter = filter_named(arguments.positional[0].bytes());
    // Each character of a string is a string, so `map('map', 'map', ...)` would recurse as deep as it is
    // long.
    if (arguments.positional.size() > kMaxNesting)
      fail("map: more than the limit of {} arguments", kMaxNesting);
    const Arguments rest = arguments.after(1);
    for (Value& item : mapped) item = filter(item, rest);
  }
  return generator(std::move(mapped));
}

// select, reject, selectattr and rejectattr.
template <bool keep, bool by_attribute>
Value select(const Value& self, const Arguments& arguments) {
  if (by_attribute && arguments.positional.empty()) fail("expected the name of an attribute");
  const Value path = by_attribute ? arguments.positional[0] : Value();
  const size_t test_at = by_attribute ? 1 : 0;
  const Builtin test =
      test_at < arguments.positional.size() ? test_named(arguments.positional[test_at].bytes()) : nullptr;
  const Arguments rest = arguments.after(test_at + 1);
  Values kept;
  for (const Value& item : self.truthy() ? list_of(self) : Values()) {
    const Value subject = follow(item, path);
    if ((test != nullptr ? test(subject, rest) : subject).truthy() == keep) kept.push_back(item);
  }
  return generator(std::move(kept));
}

Value join_filter(const Value& self, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind("d", "attribute");
  Values parts = list_of(self);
  for (Value& part : parts) part = follow(part, path);
  return Value(join(to_string(separator).text(), parts));
}

Value sum(const Value& self, const Arguments& arguments) {
  const auto [path, start] = arguments.bind("attribute", "start");
  Value total = given(start) ? start : Value::integer(0);
  for (const Value& item : list_of(self)) total = apply(Operator::Add, total, follow(item, path));
  return total;
}

Value batch(const Value& self, const Arguments& arguments) {
  const auto [size, filler] = arguments.bind("linecount", "fill_with");
  Values batches;
  Values current;
  for (const Value& item : list_of(self)) {
    if (std::ssize(current) == size.as_integer()) batches.emplace_back(std::exchange(current, {}));
    current.push_back(item);
  }
  if (current.empty()) return generator({});
  for (; given(filler) && std::ssize(current) < size.as_integer(); charge(1)) current.push_back(filler);
  batches.emplace_back(std::move(current));
  return generator(std::move(batches));
}

Value reverse(const Value& self, const Arguments& /*arguments*/) {
  if (self.is_string()) return get_slice(self, Value::none(), Value::none(), Value::integer(-1));
  Values all = list_of(self);
  std::reverse(all.begin(), all.end());
  return self.kind() == Value::Kind::Generator ? Value(std::move(all)) : generator(std::move(all));
}

template <int64_t index>
Value item_at(const Value& self, const Arguments& /*arguments*/) {
  return get_item(self.is_string() || self.is_list() ? self : Value(list_of(self)), Value::integer(index));
}

Value length(const Value& self, const Arguments& /*arguments*/) {
  return Value::integer(static_cast<int64_t>(self.length()));
}

constexpr NamedBuiltin kSequenceFilters[] = {
    {"batch", batch},
    {"count", length},
    {"dictsort", dictsort},
    {"first", item_at<0>},
    {"items", items},
    {"join", join_filter},
    {"last", item_at<-1>},
    {"length", length},
    {"list", [](const Value& self, const Arguments&) { return Value(list_of(self)); }},
    {"map", map},
    {"max", extreme<Operator::Greater>},
    {"min", extreme<Operator::Less>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"reverse", reverse},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"sum", sum},
    {"unique", unique},
};

}  // namespace

Builtin find_sequence_filter(std::string_view name) { return find_builtin(kSequenceFilters, name); }

}  // namespace rondo::jinja
