#pragma once

#include <array>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/value.h"

namespace rondo::jinja {

struct Arguments {
  Values positional;
  // Names are strings.
  Entries keywords;

  // Matches the arguments to parameters, as Python does. One that was not passed is undefined.
  template <typename... Names>
  std::array<Value, sizeof...(Names)> bind(Names... names) const {
    std::array<Value, sizeof...(Names)> values;
    bind_to(std::array<std::string_view, sizeof...(Names)>{names...}, values);
    return values;
  }

  // The keyword argument of this name, or undefined.
  Value keyword(std::string_view name) const;
  // Without the first `count` positional arguments.
  Arguments after(size_t count) const;

 private:
  void bind_to(std::span<const std::string_view> names, std::span<Value> values) const;
};

// Whether an optional argument has a value other than none.
inline bool given(const Value& argument) { return !argument.is_undefined() && !argument.is_none(); }

}  // namespace rondo::jinja
