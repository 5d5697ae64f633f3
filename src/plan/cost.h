#pragma once

#include <span>
#include <vector>

#include "plan/plan.h"
#include "plan/target.h"

namespace rondo::planner {

// Fills in the step's bytes and flops. Attention counts as if every sequence were at its longest.
void estimate_cost(Step& step, std::span<const PlanBuffer> buffers, const Target& target);

std::vector<Submission> cut_submissions(std::span<const Step> steps, const Target& target);

}  // namespace rondo::planner
