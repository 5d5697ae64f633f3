#pragma once

#include "text/jinja/parser.h"
#include "text/jinja/value.h"

namespace rondo::jinja {

// Runs a template, given variables by name. Throws Error with the line.
Text render(const Template& parsed, const Entries& variables);

}  // namespace rondo::jinja
