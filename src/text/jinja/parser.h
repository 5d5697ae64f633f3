#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace rondo::jinja {

// A parsed template. Throws Error, with the line, if `source` is malformed.
class Template {
 public:
  explicit Template(std::string_view source);
  const Body& body() const { return body_; }

 private:
  Body body_;
};

}  // namespace rondo::jinja
