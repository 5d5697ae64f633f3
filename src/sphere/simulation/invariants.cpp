#include "sphere/simulation/invariants.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "graph/substitute.h"
#include "tensor/nodes.h"

namespace rondo::sphere {
namespace {

using Memories = std::unordered_set<const graph::Memory*>;

// Numbers the nodes that read none of some memories. Those that compute the same get the same number, as the
// planner would no longer share their users' work if they became different buffers.
class InvariantNumbers {
 public:
  struct Entry {
    int64_t number = 0;
    bool reads = false;  // Otherwise it is made of constants and positions, which cost less than a load.
  };

  explicit InvariantNumbers(Memories changing) : changing_(std::move(changing)) {}

  // Null for a node that changes.
  const Entry* find(const graph::Node& node) const {
    const auto found = entries_.find(&node);
    return found == entries_.end() ? nullptr : &found->second;
  }

  // After its inputs.
  void add(const graph::Node& node) {
    if (changing_.contains(node.memory.get())) return;
    std::vector<int64_t> key = key_of(node);
    bool reads = node.kind == graph::Kind::Source;
    for (const graph::NodePtr& input : node.inputs) {
      const Entry* entry = find(*input);
      if (entry == nullptr) return;
      key.push_back(entry->number);
      reads = reads || entry->reads;
    }
    entries_[&node] = {numbers_.try_emplace(std::move(key), std::ssize(numbers_)).first->second, reads};
  }

 private:
  static std::vector<int64_t> key_of(const graph::Node& node) {
    std::vector<int64_t> key = {static_cast<int64_t>(node.kind),
                                static_cast<int64_t>(node.type),
                                static_cast<int64_t>(node.op),
                                static_cast<int64_t>(node.reduction),
                                node.bits,
                                std::bit_cast<int32_t>(node.scalar),
                                node.view.offset,
                                node.index_stride,
                                node.index_limit,
                                reinterpret_cast<intptr_t>(node.memory.get()),
                                reinterpret_cast<intptr_t>(node.call.get())};
    for (const Shape* sizes : {&node.shape, &node.view.shape, &node.view.strides}) {
      key.push_back(std::ssize(*sizes));
      key.insert(key.end(), sizes->begin(), sizes->end());
    }
    return key;
  }

  Memories changing_;
  std::unordered_map<const graph::Node*, Entry> entries_;
  std::map<std::vector<int64_t>, int64_t> numbers_;
};

// The invariant values that changing work reads, with memories that have no buffer yet.
struct Hoisting {
  std::vector<planner::Output> values;
  graph::Substitutions reads;
};

Hoisting find_invariants(std::span<const graph::NodePtr> roots, Memories changing) {
  InvariantNumbers numbers(std::move(changing));
  Hoisting hoisting;
  std::map<int64_t, graph::NodePtr> sources;
  const auto consider = [&](graph::NodePtr node) {
    while (node->kind == graph::Kind::View) node = node->inputs[0];  // A broadcast stays small.
    const InvariantNumbers::Entry* entry = numbers.find(*node);
    if (entry == nullptr || !entry->reads || node->kind == graph::Kind::Source) return;
    graph::NodePtr& source = sources[entry->number];
    if (source == nullptr) {
      hoisting.values.push_back(
          {node, std::make_shared<graph::Memory>(graph::Memory{node->type, node->shape})});
      source = graph::source(hoisting.values.back().memory);
    }
    hoisting.reads[node.get()] = source;
  };
  for (const graph::Node* node : graph::topological_order(roots)) {
    numbers.add(*node);
    if (numbers.find(*node) == nullptr) std::ranges::for_each(node->inputs, consider);
  }
  std::ranges::for_each(roots, consider);
  return hoisting;
}

// A second plan takes time to compile, so it must save a dispatch or some real arithmetic.
bool saves_work(const Plan& before, const Plan& after) {
  const auto flops = [](const Plan& plan) {
    double total = 0;
    for (const Step& step : plan.steps) total += static_cast<double>(step.flops);
    return total;
  };
  if (after.steps.size() != before.steps.size()) return after.steps.size() < before.steps.size();
  return flops(after) < 0.95 * flops(before);
}

}  // namespace

Invariants::Invariants(const Device& device, std::vector<planner::Output>& outputs,
                       std::span<const Tensor> counters) {
  Memories changing;
  std::vector<graph::NodePtr> roots;
  for (const Tensor& counter : counters) changing.insert(memories_of(counter)[0].get());
  for (const planner::Output& output : outputs) {
    changing.insert(output.memory.get());
    roots.push_back(output.node);
  }
  Hoisting hoisting = find_invariants(roots, std::move(changing));
  if (hoisting.values.empty()) return;

  roots = graph::substitute(roots, std::move(hoisting.reads));
  std::vector<planner::Output> lighter = outputs;
  for (size_t i = 0; i < roots.size(); ++i) lighter[i].node = roots[i];
  const Target& target = device.backend().target();
  if (!saves_work(planner::make_plan(outputs, target, true).plan,
                  planner::make_plan(lighter, target, true).plan))
    return;

  for (const planner::Output& value : hoisting.values)
    *value.memory = *Runtime::of(device).allocate(value.node->type, value.node->shape);
  replay_.emplace(device, hoisting.values);
  outputs = std::move(lighter);
}

void Invariants::compute() {
  if (replay_) replay_->run(1);
}

std::string Invariants::describe() const { return replay_ ? rondo::describe(replay_->plan()) : ""; }

}  // namespace rondo::sphere
