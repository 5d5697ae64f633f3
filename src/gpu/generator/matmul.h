#pragma once

#include <string>

#include "gpu/generator/kernel_writer.h"

// What the matmul kernels share.
namespace rondo::gpu {

struct Tile {
  int64_t rows;
  int64_t outputs;
};

int64_t tiles_in(const ProductStep& step, const Segment& segment, Tile tile);

// Calls `matmul` for each segment, with `left`, the batch entry's rows, the right side and the epilogue.
Launch finish_matmul(KernelWriter& kernel, const ProductStep& step, Tile tile, const std::string& left);

Launch generate_cooperative_matmul(const Context& context, const ProductStep& step);
std::vector<Launch> generate_tiled_matmul(const Context& context, const ProductStep& step);

}  // namespace rondo::gpu
