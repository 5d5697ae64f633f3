#pragma once

#include <vector>

#include "gpu/generator/kernel_writer.h"

// What the matmul kernels share.
namespace rondo::gpu {

struct Tile {
  int64_t rows;
  int64_t outputs;
};

Launch generate_cooperative_matmul(const Context& context, const ProductStep& step);
std::vector<Launch> generate_tiled_matmul(const Context& context, const ProductStep& step);

}  // namespace rondo::gpu
