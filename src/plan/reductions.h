#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plan/expr.h"

// What the planner and the back ends need to know about the reductions of an expression.
namespace rondo::planner {

bool reduces(const Expr& expr);

// Whether rows are too few and long to occupy a device unless several workers share each one. `across` is as
// for runs_across.
bool wants_split(int64_t rows, int64_t columns, bool across);

// For each instruction: the passes over its row that must end before it is known.
std::vector<int> passes_before(const Expr& expr);

// For each instruction: whether it is the same in every column.
std::vector<bool> row_invariants(const Expr& expr);

// Whether pieces of a row can be worked on apart: only per-row stores use its reductions.
bool is_splittable(const Expr& expr);

// Whether all that per-row stores replace is loaded for them alone.
bool replaces_rows_safely(const Expr& expr);

// The same work over [columns, rows], where that makes more of its accesses contiguous: it then runs across
// its rows. Reductions are then over columns, and per-row stores have an element for each column.
std::optional<Expr> runs_across(const Expr& expr);

// Below, the i-th reduction in the code becomes Input i, whatever its type.

// The terms of the reductions that `pass` computes, as results. With `stores`, it also makes the stores that
// are not per-row.
Expr pass_of(Expr expr, int pass, bool stores);

// The per-row stores, as a map over [1, rows].
Expr per_row_work(Expr expr);

}  // namespace rondo::planner
