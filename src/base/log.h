#pragma once

#include <cstdio>
#include <utility>

#include <fmt/core.h>

namespace rondo {

// RONDO_DEBUG=N prints the first N of these to standard error.
enum class Debug { Devices = 1, Timings, Plans, Sources };

bool debugging(Debug level);

template <typename... Args>
void debug(Debug level, fmt::format_string<Args...> message, Args&&... args) {
  if (debugging(level)) fmt::print(stderr, "{}\n", fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace rondo
