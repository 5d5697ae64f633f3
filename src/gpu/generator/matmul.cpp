#include "gpu/generator/matmul.h"

#include <fmt/core.h>

#include <numeric>

#include "base/arithmetic.h"
#include "gpu/generator/expr_writer.h"
#include "gpu/generator/families.h"
#include "gpu/generator/operands.h"

namespace rondo::gpu {

int64_t tiles_in(const ProductStep& step, const Segment& segment, Tile tile) {
  return ceil_div(step.rows, tile.rows) * ceil_div(zipped_rows(segment), tile.outputs);
}

Launch finish_matmul(KernelWriter& kernel, const ProductStep& step, Tile tile, const std::string& left) {
  kernel.keep_device();
  const std::string rows = kernel.size(step.rows);
  std::vector<std::string> calls;
  std::vector<int64_t> workgroups;
  for (const Segment& segment : step.segments) {
    const int64_t tiles = tiles_in(step, segment, tile);
    const std::string weights = write_weights(kernel, segment.matrices);
    const std::string weight_rows = kernel.size(zipped_rows(segment));
    const std::string after = write_expr(kernel, fmt::format("After{}", calls.size()), segment.after);
    calls.push_back(
        fmt::format("let batch = {0} == 1 ? 0 : index / {1};\n    matmul<{2}>({3}, batch * {4}, {4}, {5}, "
                    "{6}, {7}, index % {1}, thread);",
                    kernel.context().plan.specialized ? step.batch : 0, kernel.size(tiles),
                    segment.matrices.size(), left, rows, weights, weight_rows, after));
    workgroups.push_back(step.batch * tiles);
  }
  return kernel.finish(write_segments(kernel, calls, workgroups),
                       std::reduce(workgroups.begin(), workgroups.end()));
}

std::vector<Launch> generate_matmul(const Context& context, const ProductStep& step) {
  // The target asks for rounding only where there are cooperative matrices.
  if (in_halves(step.rounding)) return {generate_cooperative_matmul(context, step)};
  return generate_tiled_matmul(context, step);
}

}  // namespace rondo::gpu
