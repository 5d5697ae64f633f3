#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "plan/flat_graph.h"
#include "plan/stages.h"

namespace rondo::planner {

// What it takes to compute an element-wise value again, from the nearest values that are worth keeping.
struct Recomputation {
  bool possible = false;  // It takes little work, and reads nothing as large that a result replaces.
  // It also reads no more than the value would take up, so keeping the value for later would gain nothing.
  bool is_narrow = false;
  int64_t work = 0;   // For each element.
  int64_t bytes = 0;  // Read, in all.
};

std::vector<Recomputation> find_recomputations(const FlatGraph& flat, std::span<const Stage> stages);

}  // namespace rondo::planner
