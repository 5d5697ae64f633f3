#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "graph/node.h"
#include "plan/target.h"
#include "reference/number.h"

namespace rondo::reference {

// What a graph's Source nodes hold.
using Sources = std::map<std::shared_ptr<graph::Memory>, Array>;

// The exact values of host data in any type or weight format.
Array decode(DType type, std::span<const std::byte> bytes);

// Computes each root slowly and plainly, one node at a time in f64, with the roundings that `target` asks
// for.
std::vector<Array> evaluate(std::span<const graph::NodePtr> roots, const Sources& sources,
                            const Target& target);

}  // namespace rondo::reference
