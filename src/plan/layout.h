#pragma once

#include "plan/planner.h"

namespace rondo::planner {

// Gathers steps that do not depend on each other into runs, with a barrier at the start of each.
void place_barriers(Plan& plan);

// Gives temporaries their places in arenas. Memory is reused only across a barrier, so reuse adds none.
void place_temporaries(Planned& planned, const Target& target);

}  // namespace rondo::planner
