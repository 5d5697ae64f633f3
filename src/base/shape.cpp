#include "rondo/shape.h"

#include <fmt/format.h>

#include "base/fail.h"

namespace rondo {

int64_t numel(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) fail("shape {} has a negative size", to_string(shape));
    if (__builtin_mul_overflow(count, size, &count)) fail("shape {} has too many elements", to_string(shape));
  }
  return count;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace rondo
