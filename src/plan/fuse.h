#pragma once

#include <vector>

#include "plan/flat_graph.h"
#include "plan/target.h"
#include "plan/task.h"

namespace rondo::planner {

// Decides which values are stored, and gives each a task with all that is computed in front of it fused in.
// The tasks name buffers by value number, and each comes after those that it needs.
std::vector<Task> fuse(FlatGraph& flat, const Target& target, bool specialized);

}  // namespace rondo::planner
