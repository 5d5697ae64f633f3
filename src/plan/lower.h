#pragma once

#include <span>

#include "plan/flat_graph.h"
#include "plan/planner.h"

namespace rondo::planner {

// Decomposes composites, drops shapes and empty arrays, and computes equal values once. roots[i] goes to the
// memory of outputs[i]. The result points into the roots' nodes.
FlatGraph lower(std::span<const graph::NodePtr> roots, std::span<const Output> outputs, const Target& target,
                bool specialized);

}  // namespace rondo::planner
