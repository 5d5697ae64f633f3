#include "base/arithmetic.h"
#include "gpu/generator/expr_writer.h"
#include "gpu/generator/matmul.h"

namespace rondo::gpu {

std::vector<Launch> generate_tiled_matmul(const Context& context, const ProductStep& step) {
  const bool roomy = context.capabilities.shared_bytes >= 32 * kKiB && context.tuning.matmul_rows >= 64;
  const Tile tile = {roomy && (step.rows > 32 || !context.plan.specialized) ? 64 : 32, 64};
  const int64_t thread_rows = tile.rows / 16;
  KernelWriter kernel(context, "matmul_tiled", tile.rows / thread_rows * tile.outputs / 8);
  kernel.constant("kTileRows", tile.rows);
  kernel.constant("kTileOutputs", tile.outputs);
  kernel.constant("kThreadRows", thread_rows);
  return {finish_matmul(kernel, step, tile, write_expr(kernel, "Before", step.before))};
}

}  // namespace rondo::gpu
