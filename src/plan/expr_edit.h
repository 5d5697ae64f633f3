#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "plan/plan.h"

namespace rondo::planner {

inline bool has_access(const Instruction& instruction) {
  return instruction.kind == Instruction::Kind::Load || instruction.kind == Instruction::Kind::Iota;
}

// The values that an instruction uses, and kNone for the rest.
std::array<ValueId, 3> needs_of(const Expr& expr, const Instruction& instruction);

// What combines two terms of a reduction.
constexpr Op op_of(Reduction reduction) {
  return reduction == Reduction::Sum ? Op::Add : reduction == Reduction::Max ? Op::Max : Op::Min;
}

void remove_dead_code(Expr& expr);

// Appends an instruction, unless the expression has an equal one.
ValueId emit(Expr& expr, const Instruction& instruction);
// Emits a Load, or an Iota if the access has no buffer.
ValueId emit_load(Expr& expr, const Access& access, DType type);

// The view that repeats each element of `view` `columns` times, and its inverse.
View widened(View view, int64_t columns);
View narrowed(View view, int64_t columns);

bool loads_weight_format(const Expr& expr, std::span<const PlanBuffer> buffers);

// Brings an expression into the form that back ends take: no dead code, no cast that a store does anyway, and
// one element for each row in per-row stores.
void tidy(Expr& expr, std::span<const PlanBuffer> buffers);

// A map may take any grid. Chooses one whose rows match the innermost axis of its views.
void choose_grid(Expr& expr, std::span<const PlanBuffer> buffers);

}  // namespace rondo::planner
