#pragma once

#include <vector>

#include "rondo/program.h"
#include "runtime/runtime.h"

namespace rondo {

// Runs once, and times each step. Attention counts the positions that it attends to, if they are known before
// the run, and otherwise its whole context.
std::vector<StepTime> profile_steps(Replay& replay);

}  // namespace rondo
