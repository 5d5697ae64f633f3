#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "base/arithmetic.h"
#include "gpu/generator/expr_writer.h"
#include "gpu/generator/matmul.h"
#include "gpu/generator/operands.h"
#include "gpu/generator/tile_product.h"

namespace rondo::gpu {
namespace {

// The left side, if it is only a load of floats, with a stride for each axis.
std::optional<Matrix> strided_left_side(const Context& context, const ProductStep& step) {
  const Instruction& result = step.before.code[step.before.results[0]];
  if (result.kind != Instruction::Kind::Load) return std::nullopt;
  const Access& access = step.before.loads[result.slot];
  if (!is_float(context.plan.buffers[access.buffer].type) || access.index != kNone) return std::nullopt;
  const std::optional<View> view = graph::reshaped(access.view, {step.batch, step.rows, step.inner});
  if (!view) return std::nullopt;
  return Matrix{access.buffer, *view};
}

bool is_strided(const Context& context, const Segment& segment) {
  return segment.matrices.size() == 1 && !segment.matrices[0].choice &&
         is_float(context.plan.buffers[segment.matrices[0].buffer].type);
}

SideLayout right_layout(const Context& context, const Segment& segment) {
  if (is_strided(context, segment)) return strided_layout(segment.matrices[0].view);
  const bool quantized = std::ranges::all_of(segment.matrices, [&](const Matrix& matrix) {
    return is_quantized(context.plan.buffers[matrix.buffer].type);
  });
  return quantized ? SideLayout{.quads = 8, .instructions = 120} : SideLayout{.quads = 2, .instructions = 16};
}

// Many products, each of which would leave a workgroup mostly idle.
bool is_tiny(const Context& context, const ProductStep& step) {
  return step.batch > 1 && step.segments.size() == 1 && is_strided(context, step.segments[0]) &&
         step.rows * step.segments[0].outputs <= 256 &&
         (step.inner <= 32 || step.batch >= 256 * int64_t{context.tuning.multiprocessors});
}

Launch generate_tiny_products(const Context& context, const TileProduct& product) {
  constexpr int64_t kThreads = 64;
  const ProductSizes& sizes = product.sizes;
  const int64_t outputs = sizes.rights[0].outputs;
  const int64_t squares = ceil_div(sizes.rows, 4) * ceil_div(outputs, 4);
  KernelWriter kernel(context, product.module, kThreads);
  const std::string each = kernel.size(squares);
  const std::string batch = kernel.size(sizes.batch);
  const std::string left = product.left(kernel);
  const std::string right = product.right(kernel, 0);
  const std::string sums = product.sums(kernel, 0);
  const std::string size = write_sizes(kernel, {sizes.rows, outputs});
  return kernel.finish(fmt::format(R"(  let index = workgroup * kThreads + thread;
  let batch = index / {0};
  if (batch < {1}) multiply_square({2}, {3}, {4}, uint2({5}), {6}, index % {0});
)",
                                   each, batch, left, right, sums, size, kernel.size(sizes.inner)),
                       ceil_div(sizes.batch * squares, kThreads));
}

}  // namespace

std::vector<Launch> generate_tiled_matmul(const Context& context, const ProductStep& step) {
  const std::optional<Matrix> left = strided_left_side(context, step);
  TileProduct product = {.module = "matmul_tiled",
                         .sizes = {.batch = step.batch,
                                   .rows = step.rows,
                                   .inner = step.inner,
                                   .left = left ? strided_layout(left->view) : SideLayout{.instructions = 24},
                                   .in_order = step.batch_invariant}};
  for (const Segment& segment : step.segments)
    product.sizes.rights.push_back(
        {zipped_rows(segment), right_layout(context, segment), std::ssize(segment.matrices)});

  product.left = [&](KernelWriter& kernel) {
    if (left) return write_strided_side(kernel, *left);
    const std::string before = write_expr(kernel, "Before", step.before);
    return fmt::format("ComputedSide<Before>({0}, batch * {1}, {1})", before, kernel.size(step.rows));
  };
  product.right = [&](KernelWriter& kernel, size_t i) {
    const Segment& segment = step.segments[i];
    if (is_strided(context, segment)) return write_strided_side(kernel, segment.matrices[0]);
    const std::string weights = write_weights(kernel, segment);
    return fmt::format("in_blocks({}, {})", weights, write_sizes(kernel, {zipped_rows(segment), step.inner}));
  };
  product.sums = [&](KernelWriter& kernel, size_t i) {
    const std::string name = fmt::format("After{}", i);
    const std::string after = write_expr(kernel, name, step.segments[i].after);
    return fmt::format("IntoRows<{}, {}>({}, batch * {})", name, step.segments[i].matrices.size(), after,
                       kernel.size(step.rows));
  };
  if (is_tiny(context, step)) return {generate_tiny_products(context, product)};
  return generate_tile_product(context, product);
}

}  // namespace rondo::gpu
