#pragma once

#include <memory>
#include <vector>

#include "plan/flat_graph.h"
#include "plan/task.h"

namespace rondo::planner {

// Tasks that give the right results when run one after another.
struct Schedule {
  std::vector<Task> tasks;
  std::vector<PlanBuffer> buffers;
  std::vector<std::shared_ptr<graph::Memory>> memories;  // For each buffer; null for a temporary.
};

// Gives each stored value a buffer. An update takes its base's, and a result its memory, after the last
// reader of what was there. Where no order allows that, it adds a copy.
Schedule make_schedule(std::vector<Task> tasks, const FlatGraph& flat);

}  // namespace rondo::planner
