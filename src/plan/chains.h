#pragma once

#include <vector>

#include "plan/flat_graph.h"

namespace rondo::planner {

// A loop that writes an array part by part, and reads it in between, makes a long chain of versions. For each
// version in such a chain, this gives the Update that overwrites it; for other values, kNone.
std::vector<int> find_overwriters(const FlatGraph& flat);

}  // namespace rondo::planner
