#pragma once

#include <fmt/core.h>

#include <utility>

#include "rondo/error.h"

namespace rondo {

// Throws Error. Name the operation, the value and the expectation.
template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Error(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace rondo
