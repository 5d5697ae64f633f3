#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/node.h"

namespace rondo::graph {

// The roots, with each node replaced by what `rule` returns for it. The rule sees a node once, after its
// inputs were replaced. What does not change is shared with the original.
std::vector<NodePtr> rewrite(std::span<const NodePtr> roots,
                             const std::function<NodePtr(const NodePtr&)>& rule);

}  // namespace rondo::graph
