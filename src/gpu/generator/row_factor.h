#pragma once

#include <optional>

#include "plan/expr.h"

namespace rondo::gpu {

// If `expr` has one reduction, and that reaches its result only through a factor common to the whole row (as
// in RMSNorm), returns it with two results: the rest, and that factor. A product can then apply the factor to
// its sums, and need not wait for the reduction before it starts. Rounding to int8 does not depend on such a
// factor.
std::optional<Expr> split_row_factor(const Expr& expr);

}  // namespace rondo::gpu
