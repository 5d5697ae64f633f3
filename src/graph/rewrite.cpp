#include "graph/rewrite.h"

#include <algorithm>
#include <memory_resource>
#include <unordered_map>
#include <utility>

#include "graph/origin.h"

namespace rondo::graph {

std::vector<NodePtr> rewrite(std::span<const NodePtr> roots,
                             const std::function<NodePtr(const NodePtr&)>& rule) {
  std::pmr::monotonic_buffer_resource pool;
  std::pmr::unordered_map<const Node*, NodePtr> results(&pool);
  const auto changed = [&](const NodePtr& node) { return results.at(node.get()) != node; };
  const auto replace = [&](const NodePtr& node) {
    const FromLine origin(line_of(*node));
    if (std::ranges::none_of(node->inputs, changed)) return rule(node);
    Node copy = *node;
    for (NodePtr& input : copy.inputs) input = results.at(input.get());
    return rule(make_node(std::move(copy)));
  };

  std::vector<NodePtr> replaced;
  std::vector<std::pair<const NodePtr*, size_t>> path;  // Each node, with its next input.
  for (const NodePtr& root : roots) {
    if (!results.contains(root.get())) path.emplace_back(&root, 0);
    while (!path.empty()) {
      const NodePtr& node = *path.back().first;
      if (const size_t next = path.back().second++; next == node->inputs.size()) {
        results.emplace(node.get(), replace(node));
        path.pop_back();
      } else if (!results.contains(node->inputs[next].get())) {
        path.emplace_back(&node->inputs[next], 0);
      }
    }
    replaced.push_back(results.at(root.get()));
  }
  return replaced;
}

}  // namespace rondo::graph
