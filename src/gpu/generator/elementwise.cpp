#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "gpu/generator/expr_writer.h"
#include "gpu/generator/families.h"

namespace rondo::gpu {

Launch generate_map(const Context& context, const Expr& expr) {
  const int threads = std::min(256, context.capabilities.max_threads);
  KernelWriter kernel(context, "map", threads);
  const std::string instance = write_expr(kernel, "Map", expr);
  return kernel.finish(fmt::format("  map({}, {}, workgroup, thread);\n", instance, kernel.size(expr.rows)),
                       ceil_div(expr.rows * ceil_div(expr.columns, 4), threads));
}

Launch generate_row(const Context& context, const Expr& expr) {
  // The team depends on the width alone, so a row's sums have one order however many rows there are.
  const auto quads = static_cast<uint64_t>(ceil_div(expr.columns, 4));
  const uint64_t wanted = std::bit_ceil(quads <= 32 ? quads : std::max<uint64_t>(quads / 4, 32));
  const auto largest = std::bit_floor<uint64_t>(std::min(1024, context.capabilities.max_threads));
  const auto team =
      static_cast<int64_t>(context.plan.specialized ? std::min(wanted, largest)
                                                    : std::min<uint64_t>(quads <= 128 ? 32 : 256, largest));
  const int64_t threads = std::max<int64_t>(team, 128);
  KernelWriter kernel(context, "row", threads);
  const std::string instance = write_expr(kernel, "Row", expr);
  return kernel.finish(
      fmt::format("  row<{}>({}, {}, workgroup, thread);\n", team, instance, kernel.size(expr.rows)),
      ceil_div(expr.rows, threads / team));
}

}  // namespace rondo::gpu
