#pragma once

#include "plan/plan.h"
#include "plan/target.h"

namespace rondo::planner {

// Puts off each small map and row step until something depends on it, and makes one step of those that have
// gathered by then. Large steps stay alone, so that repeated layers keep sharing their kernels.
void group_small_steps(Plan& plan, const Target& target);

}  // namespace rondo::planner
