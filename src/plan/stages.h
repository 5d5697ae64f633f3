#pragma once

#include <cstdint>
#include <vector>

#include "plan/flat_graph.h"

namespace rondo::planner {

// An element-wise value of at most this much work is recomputed wherever it is broadcast.
constexpr int64_t kCheapWork = 16;

// Where a value stands between the tuned kernels: products, attention, sampling and calls.
struct Stage {
  static constexpr int64_t kNever = INT64_MAX;

  // The turn of the last tuned kernel that it depends on, or kNone. Products with one left side count as the
  // first of them.
  int64_t kernel = kNone;
  // The turn of the first tuned kernel that needs it, or whose results are combined with it.
  int64_t first_needed = kNever;
  bool feeds_kernel = false;
  // It is where a chain of element-wise work on that kernel's result ends, so storing it costs no step.
  bool ends_epilogue = false;
  // About how many instructions give one element from values that are in memory anyway.
  int64_t work = 0;
  // It is element-wise work on constants and counters alone.
  bool generated = false;
  // It is a reduction whose rows several workers will share, so a step cannot go on to use it in every
  // column.
  bool splits = false;
};

// The tuned kernel that a value is the first result of.
bool is_kernel(const Value& value);

// About how many instructions an element-wise operation takes.
int64_t work_of(Op op);

// Whether a result needs each value. Lowering leaves others behind.
std::vector<bool> find_live(const FlatGraph& flat);

std::vector<Stage> find_stages(const FlatGraph& flat);

}  // namespace rondo::planner
