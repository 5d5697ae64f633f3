#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "rondo/dtype.h"

namespace rondo::gpu {

// The size of a row of `columns` weights in the layout that kernels/formats.slang reads.
int64_t packed_row_bytes(DType type, int64_t columns);

// Turns whole rows from their file layout into that one.
void repack(DType type, int64_t columns, std::span<const std::byte> from, std::span<std::byte> to);

}  // namespace rondo::gpu
