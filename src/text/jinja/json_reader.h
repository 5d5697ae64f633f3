#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace rondo::jinja {

// Keeps the order of keys. Every string is untrusted. Throws Error, naming `what`, if the text is malformed.
Value read_json(std::string_view text, std::string_view what);

}  // namespace rondo::jinja
