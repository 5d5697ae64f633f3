#pragma once

#include "plan/schedule.h"
#include "plan/target.h"

// Fewer dispatches for spherical-harmonic transforms (graph/calls/sphere.h). With both passes, a step that
// synthesises fields, works on them point by point and analyses the results takes three.
namespace rondo::planner {

// Makes one task of alike stages that can run in the same round trip. It comes before merge_tasks,
// whose epilogues would make those depend on each other.
void batch_transforms(Schedule& schedule, const Target& target);

// Moves ring analyses into the ring syntheses whose points they read.
void join_rings(Schedule& schedule, const Target& target);

}  // namespace rondo::planner
