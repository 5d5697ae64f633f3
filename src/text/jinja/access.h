#pragma once

#include <string_view>

#include "text/jinja/value.h"

// Looking inside values. What is missing is undefined; looking inside the undefined throws Error.
namespace rondo::jinja {

// value.name: a method or attribute first, then an item.
Value get_attribute(const Value& value, const Value& name);
// value[key]: an item first, then a method or attribute.
Value get_item(const Value& value, const Value& key);
// value[start:stop:step], where each bound may be none.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace rondo::jinja
