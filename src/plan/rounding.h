#pragma once

#include <span>
#include <vector>

#include "graph/node.h"
#include "plan/step.h"
#include "plan/target.h"

namespace rondo {

// The kernel family that runs a Product or PagedAttention node.
ProductStep::Family family_of(const graph::Node& node, const Target& target);

// The same graph, with a Round node in front of each product whose left side the target rounds. Returns a new
// root for each of `roots`. A plan computes exactly this graph.
std::vector<graph::NodePtr> insert_rounding(std::span<const graph::NodePtr> roots, const Target& target);

// What insert_rounding gives a Product.
Rounding rounding_of(const graph::Node& product, const Target& target);

}  // namespace rondo
