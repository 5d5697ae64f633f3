#include "graph/substitute.h"

#include <algorithm>
#include <utility>

#include "graph/origin.h"

namespace rondo::graph {

std::vector<NodePtr> substitute(std::span<const NodePtr> roots, Substitutions substitutions,
                                const std::function<void(const Node&, Node&)>& edit) {
  const auto is_replaced = [&](const NodePtr& node) { return substitutions.contains(node.get()); };
  const auto replace = [&](NodePtr& node) {
    if (const auto found = substitutions.find(node.get()); found != substitutions.end()) node = found->second;
  };
  for (const Node* node : topological_order(roots)) {
    if (substitutions.contains(node) || std::ranges::none_of(node->inputs, is_replaced)) continue;
    const FromLine origin(line_of(*node));
    Node copy = *node;
    std::ranges::for_each(copy.inputs, replace);
    if (edit) edit(*node, copy);
    substitutions.emplace(node, make_node(std::move(copy)));
  }
  std::vector<NodePtr> results(roots.begin(), roots.end());
  std::ranges::for_each(results, replace);
  return results;
}

}  // namespace rondo::graph
