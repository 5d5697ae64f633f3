#pragma once

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "graph/node.h"

namespace rondo::graph {

using Substitutions = std::unordered_map<const Node*, NodePtr>;

// The roots, with some nodes replaced and all that depend on those made again. `edit` may change each such
// copy, given its original.
std::vector<NodePtr> substitute(std::span<const NodePtr> roots, Substitutions substitutions,
                                const std::function<void(const Node&, Node&)>& edit = {});

}  // namespace rondo::graph
