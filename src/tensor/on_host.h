#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

#include "rondo/tensor.h"

namespace rondo {

// A new tensor: x after `transform` has changed its bytes, which are row-major, as a device holds them. It
// runs at once, or in a trace on each replay, in the order of these calls and whether or not the result is
// used. x is not empty.
Tensor on_host(std::string_view op, const Tensor& x, std::function<void(std::span<std::byte>)> transform);

}  // namespace rondo
