#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "gpu/generator/expr_writer.h"
#include "gpu/generator/matmul.h"
#include "gpu/generator/operands.h"

namespace rondo::gpu {
namespace {

// The left side as a matrix, if it is only a load of contiguous f16.
std::optional<Matrix> as_half_matrix(const Context& context, const ProductStep& step) {
  const Expr& before = step.before;
  const Instruction& result = before.code[before.results[0]];
  if (result.kind != Instruction::Kind::Load) return std::nullopt;
  const Access& access = before.loads[result.slot];
  const bool contiguous = access.view.strides.empty() || access.view.strides == Shape{1};
  if (context.plan.buffers[access.buffer].type != DType::F16 || access.index != kNone || !contiguous)
    return std::nullopt;
  return Matrix{
      access.buffer,
      {{step.batch, step.rows, step.inner}, {step.rows * step.inner, step.inner, 1}, access.view.offset}};
}

}  // namespace

Launch generate_cooperative_matmul(const Context& context, const ProductStep& step) {
  const Tuning& tuning = context.tuning;
  const int m = context.capabilities.matrix_shape[0];
  const int n = context.capabilities.matrix_shape[1];
  const int64_t lanes = context.capabilities.subgroup_size;
  Tile tile = {tuning.matmul_rows, tuning.matmul_outputs};
  int64_t down = tuning.matmul_subgroups_down;
  int64_t across = tuning.matmul_subgroups_across;
  int64_t inner = tuning.matmul_inner;

  // Tiles shrink until they fit the rows, and then until there are enough to occupy the device. A sum's order
  // stays.
  const auto halve = [](int64_t& size, int64_t& subgroups, int64_t matrix_size) {
    size /= 2;
    if (size / subgroups < matrix_size) subgroups /= 2;
  };
  const auto too_few = [&] {
    int64_t count = 0;
    for (const Segment& segment : step.segments) count += step.batch * tiles_in(step, segment, tile);
    return 2 * count <= tuning.multiprocessors;
  };
  while (context.plan.specialized) {
    if (tile.rows > m && (tile.rows >= 2 * step.rows || (too_few() && tile.rows > tile.outputs))) {
      halve(tile.rows, down, m);
    } else if (tile.outputs > 32 && too_few()) {
      halve(tile.outputs, across, n);
    } else {
      break;
    }
  }

  int64_t stages = std::min(tuning.matmul_stages, 2);
  const auto words = [&] {
    const int64_t staged = stages * (tile.rows + tile.outputs) * (inner / 8 + 1);
    return std::max(staged, down * across * m * (tile.outputs / across / 4 + 1));
  };
  const auto fits = [&] { return words() * 16 <= context.capabilities.max_shared_bytes(); };
  if (!fits()) stages = 1;
  while (!fits() && inner > 32) inner /= 2;
  if (!fits())
    fail("matmul: tiles of {} by {} need more shared memory than the device has", tile.rows, tile.outputs);

  KernelWriter kernel(context, "matmul_cooperative", down * across * lanes);
  kernel.matrix_constants(words());
  kernel.constant("kTileRows", tile.rows);
  kernel.constant("kTileOutputs", tile.outputs);
  kernel.constant("kTileInner", inner);
  kernel.constant("kSubgroupsAcross", across);
  kernel.constant("kStages", stages);
  std::string left;
  if (const std::optional<Matrix> matrix = as_half_matrix(context, step)) {
    left = write_weights(kernel, {*matrix});
  } else {
    const std::string before = write_expr(kernel, "Before", step.before);
    left = fmt::format("Floats<Computed<Before>>(Computed<Before>({}, batch * {}))", before,
                       kernel.size(step.rows));
  }
  return finish_matmul(kernel, step, tile, fmt::format("{}, {}", left, kernel.size(step.inner)));
}

}  // namespace rondo::gpu
