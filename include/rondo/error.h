#pragma once

#include <stdexcept>

namespace rondo {

// Bad input or a failed run. The message names the cause, and is fit to show to a user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace rondo
