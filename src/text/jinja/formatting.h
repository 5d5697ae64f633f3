#pragma once

#include "text/jinja/arguments.h"

// Python's two ways to fill a pattern.
namespace rondo::jinja {

// pattern % values
Text format_percent(const Text& pattern, const Value& values);
// pattern.format(arguments)
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace rondo::jinja
