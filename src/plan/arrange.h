#pragma once

#include <span>
#include <vector>

#include "graph/node.h"
#include "plan/target.h"

namespace rondo::planner {

// Rewrites large products of two 16-bit sides for the matrix units. A left side whose lines are not aligned
// gets a padded copy, which its producer then writes in its place. A product with few tiles and a long inner
// axis, such as a weight's gradient, becomes a batch of shorter ones and their sum.
std::vector<graph::NodePtr> arrange_products(std::span<const graph::NodePtr> roots, const Target& target);

}  // namespace rondo::planner
