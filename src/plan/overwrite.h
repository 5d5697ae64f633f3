#pragma once

#include "plan/schedule.h"

namespace rondo::planner {

// Lets a map or row step store a large temporary over one that it is the last to read, as logits give way to
// their gradient. The earlier one takes the later one's layout, if all that touch it can follow.
void overwrite_temporaries(Schedule& schedule);

}  // namespace rondo::planner
