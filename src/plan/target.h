#pragma once

#include <cstdint>
#include <limits>

#include "graph/op.h"

namespace rondo {

// What the planner knows of a device.
struct Target {
  int64_t max_buffer_bytes = std::numeric_limits<int64_t>::max();
  int max_operands = 24;      // Distinct buffers in one step.
  int max_group_members = 1;  // Of a GroupStep. One where a step costs next to nothing to start.

  // A product of up to this many rows is a matvec, unless the graph asks for a matmul.
  int64_t matvec_rows = 4;
  // Whether a matmul computes its left side once, so that a row program may be fused in front of it.
  bool matmul_prologue = false;
  // The rounding of a matmul's left side against quantised matrices, and against 16-bit ones within f16's
  // range.
  Rounding quantized_matmul_rounding = Rounding::None;
  Rounding half_matmul_rounding = Rounding::None;
  bool multiplies_bf16 = false;  // Whether two bf16 sides get Rounding::BF16.
  int64_t multiprocessors = 1;
  // The fewest tokens that share one read of the cache in attention's Matmul family.
  int64_t attention_tile_tokens = 16;
  int64_t max_fft_length = 4096;  // Of the complex transform that one step takes.

  // Rates that the slowest device of this class still reaches, and how long one submission may take at them.
  double bytes_per_second = 1e10;
  double flops_per_second = 1e11;
  double max_submission_seconds = std::numeric_limits<double>::infinity();
};

}  // namespace rondo
