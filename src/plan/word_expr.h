#pragma once

#include <optional>

#include "plan/plan.h"

// For kernels that treat integers and floats alike, as 32-bit words: any operand of a call as an expression,
// on a grid of the kernel's choice. An operand in a buffer has `type`, and passes as the f32 with the same
// bits.
namespace rondo {

Expr input_words(const CallStep::Operand& input, DType type, int64_t columns);
Expr result_words(const CallStep::Operand& result, DType type, int64_t columns);

// Where the words lie in order, if such an expression does no more than load them or store them.
std::optional<Span> dense_words(const Expr& expr, const Plan& plan);

}  // namespace rondo
