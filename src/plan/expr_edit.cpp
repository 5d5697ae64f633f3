#include "plan/expr_edit.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace rondo::planner {
namespace {

template <typename T>
int find_or_append(std::vector<T>& items, const T& item) {
  const auto index = static_cast<size_t>(std::ranges::find(items, item) - items.begin());
  if (index == items.size()) items.push_back(item);
  return static_cast<int>(index);
}

// Calls visit(ValueId&) for each value that an instruction uses.
template <typename Visit>
void visit_arguments(Expr& expr, Instruction& instruction, const Visit& visit) {
  for (ValueId& argument : instruction.arguments) {
    if (argument != kNone) visit(argument);
  }
  if (has_access(instruction) && expr.loads[instruction.slot].index != kNone)
    visit(expr.loads[instruction.slot].index);
}

template <typename Visit>
void visit_roots(Expr& expr, const Visit& visit) {
  for (ValueId& result : expr.results) visit(result);
  for (Store& store : expr.stores) {
    visit(store.value);
    if (store.access.index != kNone) visit(store.access.index);
  }
}

}  // namespace

std::array<ValueId, 3> needs_of(const Expr& expr, const Instruction& instruction) {
  if (has_access(instruction)) return {expr.loads[instruction.slot].index, kNone, kNone};
  return instruction.arguments;
}

// Each access belongs to one instruction.
void remove_dead_code(Expr& expr) {
  std::vector<bool> live(expr.code.size());
  const auto mark = [&](ValueId value) { live[value] = true; };
  visit_roots(expr, mark);
  for (size_t i = expr.code.size(); i-- > 0;) {
    if (live[i]) visit_arguments(expr, expr.code[i], mark);
  }
  if (std::find(live.begin(), live.end(), false) == live.end()) return;

  std::vector<ValueId> numbers(expr.code.size(), kNone);
  const auto renumber = [&](ValueId& value) { value = numbers[value]; };
  std::vector<Instruction> code;
  std::vector<Access> loads;
  for (size_t i = 0; i < expr.code.size(); ++i) {
    if (!live[i]) continue;
    Instruction& instruction = expr.code[i];
    visit_arguments(expr, instruction, renumber);
    if (has_access(instruction)) {
      loads.push_back(std::move(expr.loads[instruction.slot]));
      instruction.slot = static_cast<int>(loads.size()) - 1;
    }
    numbers[i] = static_cast<ValueId>(code.size());
    code.push_back(instruction);
  }
  visit_roots(expr, renumber);
  expr.code = std::move(code);
  expr.loads = std::move(loads);
}

ValueId emit(Expr& expr, const Instruction& instruction) { return find_or_append(expr.code, instruction); }

ValueId emit_load(Expr& expr, const Access& access, DType type) {
  const auto kind = access.buffer == kNone ? Instruction::Kind::Iota : Instruction::Kind::Load;
  return emit(expr, {.kind = kind, .type = type, .slot = find_or_append(expr.loads, access)});
}

View widened(View view, int64_t columns) {
  view.shape.push_back(columns);
  view.strides.push_back(0);
  return graph::simplified(view);
}

View narrowed(View view, int64_t columns) {
  view.shape.back() /= columns;
  return graph::simplified(view);
}

bool loads_weight_format(const Expr& expr, std::span<const PlanBuffer> buffers) {
  return std::ranges::any_of(expr.loads, [&](const Access& load) {
    return load.buffer != kNone && is_quantized(buffers[load.buffer].type);
  });
}

void tidy(Expr& expr, std::span<const PlanBuffer> buffers) {
  for (Store& store : expr.stores) {
    if (store.per_row) store.access.view = narrowed(std::move(store.access.view), expr.columns);
    const Instruction& last = expr.code[store.value];
    if (last.kind == Instruction::Kind::Apply && last.op == Op::Cast && is_float(last.type) &&
        last.type == buffers[store.access.buffer].type &&
        held_type(expr.code[last.arguments[0]].type) == DType::F32) {
      store.value = last.arguments[0];
    }
  }
  for (Instruction& instruction : expr.code) {
    if (instruction.kind == Instruction::Kind::Load)
      instruction.type = buffers[expr.loads[instruction.slot].buffer].type;
  }
  remove_dead_code(expr);
}

void choose_grid(Expr& expr, std::span<const PlanBuffer> buffers) {
  if (loads_weight_format(expr, buffers)) return;
  const int64_t size = expr.rows * expr.columns;
  int64_t columns = size;
  const auto fit = [&](const View& view) {
    // Shorter runs, such as the pairs of a rotation, are better left inside a row.
    constexpr int64_t kShortestRow = 8;
    int64_t run = 1;
    for (size_t axis = view.shape.size(); axis-- > 0 && run < kShortestRow;) run *= view.shape[axis];
    if (std::gcd(columns, run) >= kShortestRow) columns = std::gcd(columns, run);
  };
  for (const Access& load : expr.loads) fit(load.view);
  for (const Store& store : expr.stores) fit(store.access.view);
  expr.columns = columns;
  expr.rows = size / columns;
}

}  // namespace rondo::planner
