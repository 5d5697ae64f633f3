#pragma once

#include <span>
#include <string_view>

#include "text/jinja/arguments.h"

namespace rondo::jinja {

// A filter, test or method, applied to `self`.
using Builtin = Value (*)(const Value& self, const Arguments& arguments);

struct NamedBuiltin {
  std::string_view name;
  Builtin function;
};

inline Builtin find_builtin(std::span<const NamedBuiltin> table, std::string_view name) {
  for (const NamedBuiltin& entry : table)
    if (entry.name == name) return entry.function;
  return nullptr;
}

// These throw Error if there is none of that name.
Builtin filter_named(std::string_view name);
Builtin test_named(std::string_view name);

// These return null if there is none.
Builtin find_sequence_filter(std::string_view name);
Builtin find_method(const Value& self, std::string_view name);

}  // namespace rondo::jinja
