#pragma once

#include <functional>

#include "rondo/error.h"

namespace rondo::cli {

class UsageError : public Error {
 public:
  using Error::Error;
};

// What the command line asks for, ready to be done. Throws UsageError.
std::function<void()> parse_arguments(int argc, const char* const* argv);

}  // namespace rondo::cli
