#pragma once

#include "plan/schedule.h"
#include "plan/target.h"

namespace rondo::planner {

// Moves tasks into earlier ones:
// - a map into the last task that it depends on, if the two work element by element. That makes epilogues,
//   zips two products, and gives maps and row steps several outputs. A row step joins a map or row step
//   likewise;
// - a product into one with the same left side;
// - a map or row step into an independent one that makes the same pass over an input;
// - in a specialised plan, a small map or row step into an independent one of its size.
// A temporary that is no longer loaded is no longer stored.
void merge_tasks(Schedule& schedule, const Target& target, bool specialized);

}  // namespace rondo::planner
