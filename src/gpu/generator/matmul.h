#pragma once

#include <vector>

#include "gpu/generator/kernel_writer.h"

// The two kernels that generate_matmul chooses between.
namespace rondo::gpu {

Launch generate_cooperative_matmul(const Context& context, const ProductStep& step);
std::vector<Launch> generate_tiled_matmul(const Context& context, const ProductStep& step);

}  // namespace rondo::gpu
