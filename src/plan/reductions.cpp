#include "plan/reductions.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "plan/expr_edit.h"

namespace rondo::planner {
namespace {

bool is_reduction(const Instruction& instruction) { return instruction.kind == Instruction::Kind::Reduce; }

void take_totals_as_inputs(Expr& expr) {
  int slot = 0;
  for (Instruction& instruction : expr.code) {
    if (is_reduction(instruction))
      instruction = {.kind = Instruction::Kind::Input, .type = instruction.type, .slot = slot++};
  }
}

// Whether a view names each element once, and neighbours in turn.
bool is_dense_inside(const View& view) {
  return !view.strides.empty() && std::abs(view.strides.back()) == 1 &&
         std::ranges::count(view.strides, 0) == 0;
}

}  // namespace

bool reduces(const Expr& expr) { return std::ranges::any_of(expr.code, is_reduction); }

bool wants_split(int64_t rows, int64_t columns, bool across) {
  if (rows * columns <= 1 << 16) return false;
  return across ? columns > 1024 && rows < 8192 : columns > 16384 && rows < 256;
}

std::vector<int> passes_before(const Expr& expr) {
  std::vector<int> passes;
  passes.reserve(expr.code.size());
  for (const Instruction& instruction : expr.code) {
    int before = 0;
    for (const ValueId id : needs_of(expr, instruction))
      before = std::max(before, id == kNone ? 0 : passes[id]);
    passes.push_back(before + (is_reduction(instruction) ? 1 : 0));
  }
  return passes;
}

std::vector<bool> row_invariants(const Expr& expr) {
  std::vector<bool> invariant;
  invariant.reserve(expr.code.size());
  for (const Instruction& instruction : expr.code) {
    bool same = std::ranges::all_of(needs_of(expr, instruction),
                                    [&](ValueId id) { return id == kNone || invariant[id]; });
    if (has_access(instruction)) {
      const View& view = expr.loads[instruction.slot].view;
      same =
          same && (view.shape.empty() || (view.strides.back() == 0 && view.shape.back() % expr.columns == 0));
    }
    invariant.push_back(same || is_reduction(instruction));
  }
  return invariant;
}

bool is_splittable(const Expr& expr) {
  const std::vector<int> passes = passes_before(expr);
  return std::ranges::max(passes) <= 1 && std::ranges::all_of(expr.stores, [&](const Store& store) {
           const ValueId index = store.access.index;
           return store.per_row || (passes[store.value] == 0 && (index == kNone || passes[index] == 0));
         });
}

bool replaces_rows_safely(const Expr& expr) {
  std::vector<bool> shared(expr.code.size());  // Every column needs it.
  std::vector<BufferId> replaced;
  for (const Store& store : expr.stores) {
    if (store.per_row) {
      replaced.push_back(store.access.buffer);
      continue;
    }
    shared[store.value] = true;
    if (store.access.index != kNone) shared[store.access.index] = true;
  }
  for (size_t i = expr.code.size(); i-- > 0;) {
    const Instruction& instruction = expr.code[i];
    if (!shared[i] && !is_reduction(instruction)) continue;
    if (has_access(instruction) && std::ranges::count(replaced, expr.loads[instruction.slot].buffer) > 0)
      return false;
    for (const ValueId id : needs_of(expr, instruction)) {
      if (id != kNone) shared[id] = true;
    }
  }
  return true;
}

std::optional<Expr> runs_across(const Expr& expr) {
  if (expr.rows == 1 || expr.columns == 1) return std::nullopt;
  const View turn = {{expr.columns, expr.rows}, {1, expr.columns}};
  Expr turned = expr;
  std::swap(turned.rows, turned.columns);
  int gain = 0;
  const auto transpose = [&](Access& access) {
    std::optional<View> view = graph::composed(turn, graph::simplified(access.view));
    if (!view) return false;
    gain += int{is_dense_inside(*view)} - int{is_dense_inside(access.view)};
    access.view = std::move(*view);
    return true;
  };
  for (Access& load : turned.loads) {
    if (!transpose(load)) return std::nullopt;
  }
  for (Store& store : turned.stores) {
    if (!store.per_row && !transpose(store.access)) return std::nullopt;
  }
  if (gain <= 0) return std::nullopt;
  return turned;
}

Expr pass_of(Expr expr, int pass, bool stores) {
  const std::vector<int> passes = passes_before(expr);
  for (size_t i = 0; i < passes.size(); ++i) {
    if (is_reduction(expr.code[i]) && passes[i] == pass + 1)
      expr.results.push_back(expr.code[i].arguments[0]);
  }
  std::erase_if(expr.stores, [&](const Store& store) { return store.per_row || !stores; });
  take_totals_as_inputs(expr);
  remove_dead_code(expr);
  return expr;
}

Expr per_row_work(Expr expr) {
  std::erase_if(expr.stores, [](const Store& store) { return !store.per_row; });
  for (Store& store : expr.stores) store.per_row = false;
  take_totals_as_inputs(expr);
  remove_dead_code(expr);
  for (Access& load : expr.loads) load.view = narrowed(std::move(load.view), expr.columns);
  expr.columns = std::exchange(expr.rows, 1);
  return expr;
}

}  // namespace rondo::planner
