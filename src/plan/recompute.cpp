#include "plan/recompute.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "graph/call.h"

namespace rondo::planner {
namespace {

// A GPU does about this many instructions while it writes an element and reads it back.
constexpr int64_t kMostRepeatedWork = 48;

// The kept values that one is computed from.
struct Origins {
  static constexpr int kMost = 12;

  bool add(int value) {
    if (std::find(values.begin(), values.begin() + count, value) != values.begin() + count) return true;
    if (count == kMost) return false;
    values[count++] = value;
    return true;
  }

  std::array<int, kMost> values{};
  int count = 0;
};

// Those that lie in memory, whatever is fused.
std::vector<bool> find_stored(const FlatGraph& flat, std::span<const Stage> stages,
                              const std::vector<bool>& live) {
  using Kind = Value::Kind;
  std::vector<bool> stored(flat.values.size());
  const auto store = [&](int v) {
    stored[flat.values[v].kind == Kind::View ? flat.values[v].inputs[0] : v] = true;
  };
  for (const FlatGraph::Result& result : flat.results) stored[result.value] = true;
  for (size_t v = 0; v < stored.size(); ++v) {
    const Value& x = flat.values[v];
    if (!live[v]) continue;
    const bool is_elementwise =
        x.kind == Kind::Apply || x.kind == Kind::View || x.kind == Kind::Constant || x.kind == Kind::Iota;
    if (!is_elementwise || stages[v].ends_epilogue) stored[v] = true;
    if (x.kind == Kind::Gather) stored[x.inputs[0]] = true;
    if (x.kind == Kind::Product) std::ranges::for_each(x.operands(), store);
    for (size_t i = 0; i < x.arguments.size(); ++i) {
      if (x.node->call->forms[i] != graph::Call::Form::Computed) store(x.arguments[i]);
    }
  }
  return stored;
}

}  // namespace

std::vector<Recomputation> find_recomputations(const FlatGraph& flat, std::span<const Stage> stages) {
  const std::vector<bool> live = find_live(flat);
  std::vector<bool> kept = find_stored(flat, stages, live);
  std::vector<int> users(flat.values.size());
  for (size_t v = 0; v < users.size(); ++v) {
    for (const int input : flat.values[v].operands()) users[input] += live[v] ? 1 : 0;
  }
  std::unordered_set<const graph::Memory*> replaced;
  for (const FlatGraph::Result& result : flat.results) replaced.insert(result.memory.get());

  std::vector<Recomputation> costs(flat.values.size());
  std::vector<Origins> origins(flat.values.size());
  for (size_t v = 0; v < costs.size(); ++v) {
    const Value& x = flat.values[v];
    if (!live[v] || kept[v]) continue;
    Recomputation& cost = costs[v];
    cost.possible = true;
    cost.work = x.kind == Value::Kind::Apply ? work_of(x.op) : 0;
    const std::span<const int> operands = x.operands();
    for (auto input = operands.begin(); input != operands.end(); ++input) {
      if (std::find(operands.begin(), input, *input) != input) continue;
      // Work before a broadcast is small beside the value, so it counts as kept.
      if (kept[*input] || (x.size > flat.values[*input].size && costs[*input].work > 0)) {
        cost.possible = origins[v].add(*input) && cost.possible;
        continue;
      }
      cost.work = std::min(cost.work + costs[*input].work, 2 * kMostRepeatedWork);
      cost.possible = cost.possible && costs[*input].possible;
      for (int i = 0; i < origins[*input].count; ++i)
        cost.possible = origins[v].add(origins[*input].values[i]) && cost.possible;
    }
    for (int i = 0; i < origins[v].count; ++i) {
      const Value& origin = flat.values[origins[v].values[i]];
      // What is broadcast counts for nothing, so that a batch's size changes no decision.
      if (origin.size < x.size || is_quantized(origin.type)) continue;
      cost.bytes += graph::device_bytes(origin.type, x.size);
      // Reading it later could stand in the way of its update in place.
      if (origin.kind == Value::Kind::Source && replaced.contains(origin.node->memory.get()))
        cost.possible = false;
    }
    if (x.kind != Value::Kind::Apply) continue;
    cost.possible = cost.possible && cost.work <= kMostRepeatedWork;
    const int64_t own_bytes = graph::device_bytes(x.type, x.size);
    cost.is_narrow = cost.possible && cost.bytes <= own_bytes;
    kept[v] = !cost.is_narrow && (users[v] > 1 || own_bytes < 4 * x.size);
  }
  return costs;
}

}  // namespace rondo::planner
