#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rondo {

// Sizes, outermost axis first.
using Shape = std::vector<int64_t>;

// The number of elements. Throws if a size is negative or the product overflows.
int64_t numel(const Shape& shape);

// "[4, 8]".
std::string to_string(const Shape& shape);

}  // namespace rondo
