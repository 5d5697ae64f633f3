#pragma once

#include <cstdint>
#include <vector>

#include "plan/flat_graph.h"

namespace rondo::planner {

// An element-wise value of at most this much work is recomputed wherever it is broadcast.
constexpr int64_t kCheapWork = 16;

// Where a value stands between the tuned kernels: products, attention, sampling and calls.
struct Stage {
  // The last tuned kernel that it depends on, or kNone. Products with one left side count as the first of
  // them.
  int kernel = kNone;
  // It is where a chain of element-wise work on that kernel's result ends, so storing it costs no step.
  bool ends_epilogue = false;
  // About how many instructions give one element from values that are in memory anyway.
  int64_t work = 0;
  // It is element-wise work on constants and counters alone.
  bool generated = false;
};

std::vector<Stage> find_stages(const FlatGraph& flat);

}  // namespace rondo::planner
