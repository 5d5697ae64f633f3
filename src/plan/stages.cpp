#include "plan/stages.h"

#include <algorithm>
#include <unordered_map>

namespace rondo::planner {
namespace {

using Kind = Value::Kind;

bool has_epilogue(const Value& value) {
  return value.kind == Kind::Product || value.kind == Kind::Attention || value.fused;
}

// Lowering leaves values behind that nothing uses.
std::vector<bool> find_live(const FlatGraph& flat) {
  std::vector<bool> live(flat.values.size());
  for (const FlatGraph::Result& result : flat.results) live[result.value] = true;
  for (size_t v = live.size(); v-- > 0;) {
    if (!live[v]) continue;
    for (const int input : flat.values[v].operands()) live[input] = true;
    if (flat.values[v].base != kNone) live[flat.values[v].base] = true;
  }
  return live;
}

void find_kernels(const FlatGraph& flat, std::vector<Stage>& stages) {
  std::unordered_map<int, int> first_product;  // By left side.
  for (int v = 0; v < std::ssize(stages); ++v) {
    const Value& value = flat.values[v];
    int last = value.base == kNone ? kNone : stages[value.base].kernel;
    for (const int input : value.operands()) last = std::max(last, stages[input].kernel);
    if (value.after != kNone) last = std::max(last, stages[value.after].kernel);
    if (value.kind == Kind::Product) {
      const int first = first_product.try_emplace(value.inputs[0], v).first->second;
      last = last < first ? first : v;
    } else if (value.kind == Kind::Attention || value.kind == Kind::Sample || value.kind == Kind::Call) {
      last = v;
    }
    stages[v].kernel = last;
  }
}

void find_epilogues(const FlatGraph& flat, std::vector<Stage>& stages) {
  // A value is aligned if each element needs only the same element of its kernel's result. It escapes if
  // anything else uses it.
  const std::vector<bool> live = find_live(flat);
  std::vector<bool> aligned(stages.size());
  std::vector<bool> escapes(stages.size());
  for (const FlatGraph::Result& result : flat.results) escapes[result.value] = true;
  for (size_t v = 0; v < stages.size(); ++v) {
    if (!live[v]) continue;
    const Value& value = flat.values[v];
    const auto same_stage = [&](int input) { return stages[input].kernel == stages[v].kernel; };
    const bool continues =
        value.kind == Kind::Apply && stages[v].kernel != kNone &&
        std::ranges::all_of(value.operands(), [&](int x) { return !same_stage(x) || aligned[x]; });
    aligned[v] = continues || has_epilogue(value);
    if (value.kind == Kind::Extra) continue;
    for (const int input : value.operands())
      escapes[input] = escapes[input] || !continues || !same_stage(input);
  }

  // An epilogue goes on until a value escapes.
  std::vector<bool> open(stages.size());
  for (size_t v = 0; v < stages.size(); ++v) {
    if (!aligned[v]) continue;
    const Value& value = flat.values[v];
    if (has_epilogue(value) ||
        std::ranges::any_of(value.operands(), [&](int input) { return open[input]; })) {
      stages[v].ends_epilogue = escapes[v];
      open[v] = !escapes[v];
    }
  }
}

int64_t work_of(Op op) {
  const bool transcendental = (op >= Op::Exp && op <= Op::Sigmoid) || op == Op::Pow || op == Op::Atan2;
  return transcendental ? 4 : 1;
}

void estimate_work(const FlatGraph& flat, std::vector<Stage>& stages) {
  constexpr int64_t kMostWork =
      1 << 20;  // Shared inputs count once for each path, which can double at each value.
  const auto needed = [&](int input) { return stages[input].ends_epilogue ? 0 : stages[input].work; };
  for (size_t v = 0; v < stages.size(); ++v) {
    const Value& value = flat.values[v];
    int64_t work = 0;
    if (value.kind == Kind::Apply) {
      work = work_of(value.op);
      for (const int input : value.operands()) work += needed(input);
    } else if (value.kind == Kind::Gather) {
      work = 1 + needed(value.inputs[1]);
    } else if (value.kind == Kind::View) {
      work = needed(value.inputs[0]);
      if (value.size > flat.values[value.inputs[0]].size && work > kCheapWork) work = 0;
    }
    stages[v].work = std::min(work, kMostWork);
    const bool elementwise = value.kind == Kind::Constant || value.kind == Kind::Iota ||
                             value.kind == Kind::View || value.kind == Kind::Apply;
    stages[v].generated =
        elementwise && std::ranges::all_of(value.operands(), [&](int x) { return stages[x].generated; });
  }
}

}  // namespace

std::vector<Stage> find_stages(const FlatGraph& flat) {
  std::vector<Stage> stages(flat.values.size());
  find_kernels(flat, stages);
  find_epilogues(flat, stages);
  estimate_work(flat, stages);
  return stages;
}

}  // namespace rondo::planner
