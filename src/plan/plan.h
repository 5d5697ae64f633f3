#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plan/step.h"
#include "rondo/shape.h"

namespace rondo {

// Every buffer starts on this boundary, and may be read up to the next one.
constexpr int64_t kBufferAlignment = 256;

struct PlanBuffer {
  DType type = DType::F32;  // On a device, i64 takes 4 bytes and bool 1.
  Shape shape;              // [rows, columns] for a weight format.
  std::string name;
  // A temporary lies in one of the arenas. Any other buffer is storage, which the plan's user binds.
  int arena = kNone;
  int64_t arena_offset = 0;
};

// Steps [first_step, end_step). A step too costly for one submission stands alone in `parts` of them, and
// each runs its share of that step's workgroups.
struct Submission {
  int first_step = 0;
  int end_step = 0;
  int part = 0;
  int parts = 1;
  double seconds = 0;  // Estimated at the target's rates.
};

// A computation, ready for a back end. Plain data.
struct Plan {
  std::vector<PlanBuffer> buffers;
  std::vector<int64_t> arena_bytes;  // None exceeds Target::max_buffer_bytes.
  std::vector<Step> steps;
  std::vector<Submission> submissions;
  // Whether kernels have sizes, strides and constants built in. Otherwise they take them at run time, so that
  // other sizes compile nothing.
  bool specialized = true;
};

// One line for each step: its kernel, what is fused into it, its sizes and its bytes.
std::string describe(const Plan& plan);

}  // namespace rondo
