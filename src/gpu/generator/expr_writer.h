#pragma once

#include <string>
#include <string_view>

#include "gpu/generator/kernel_writer.h"

namespace rondo::gpu {

// Declares `expr` as a struct `name` that implements IExpr, and returns an instance of it. It has no per-row
// stores.
std::string write_expr(KernelWriter& kernel, std::string_view name, const Expr& expr);

}  // namespace rondo::gpu
