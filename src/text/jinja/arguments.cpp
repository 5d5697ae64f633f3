#include "text/jinja/arguments.h"

#include <algorithm>

#include "base/fail.h"
#include "text/jinja/limits.h"

namespace rondo::jinja {

void Arguments::bind_to(std::span<const std::string_view> names, std::span<Value> values) const {
  if (positional.size() > names.size())
    fail("expected at most {} arguments, got {}", names.size(), positional.size());
  std::copy(positional.begin(), positional.end(), values.begin());
  for (size_t i = positional.size(); i < names.size(); ++i) values[i] = Value::undefined(names[i]);
  for (const auto& [name, value] : keywords) {
    const size_t index = std::find(names.begin(), names.end(), name.bytes()) - names.begin();
    if (index == names.size()) fail("unexpected argument '{}'", name.bytes());
    if (index < positional.size()) fail("argument '{}' is given twice", name.bytes());
    values[index] = value;
  }
}

Value Arguments::keyword(std::string_view name) const {
  charge(keywords.size());
  for (const auto& [key, value] : keywords)
    if (key.bytes() == name) return value;
  return Value::undefined(name);
}

Arguments Arguments::after(size_t count) const {
  charge(positional.size() + keywords.size());
  const auto skipped = static_cast<ptrdiff_t>(std::min(count, positional.size()));
  return {Values(positional.begin() + skipped, positional.end()), keywords};
}

}  // namespace rondo::jinja
