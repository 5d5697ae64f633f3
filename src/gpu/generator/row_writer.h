#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/generator/kernel_writer.h"

namespace rondo::gpu {

// An expression as kernels/row.slang walks it.
struct Lines {
  Lines(const Context& context, const Expr& rows);

  Expr expr;  // Transposed, if it runs across.
  bool across = false;
  std::optional<int64_t> phase;  // As ValueWriter takes it.
  std::vector<bool> invariant;   // For each instruction: whether it is the same all along a line.
  int64_t count = 0;
  int64_t steps = 0;  // Of the longest.
  int64_t loads = 0;  // In each step, that no other line repeats.
};

// Declares a struct `name` that implements IRowExpr, and returns an instance of it.
std::string write_lines(KernelWriter& kernel, std::string_view name, const Lines& lines, int64_t slots);

}  // namespace rondo::gpu
