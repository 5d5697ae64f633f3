#pragma once

#include <functional>
#include <string>

#include "rondo/error.h"

namespace rondo::test {

// The message of the Error that `action` throws, or "" if it throws none.
inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace rondo::test
