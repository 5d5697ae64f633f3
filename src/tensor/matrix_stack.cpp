#include "base/fail.h"
#include "plan/step.h"
#include "tensor/access.h"
#include "tensor/autograd/differentiable.h"
#include "tensor/inference.h"

namespace rondo {
namespace {

constexpr std::string_view kChosenProduct = "a product with chosen matrices";

// [height, outputs, inner].
Shape stack_shape(const MatrixStack& stack) {
  const Tensor& rows = stack.rows;
  if (rows.dim() != 2 || rows.numel() == 0 || !rows.is_contiguous() || stack.height < 1 ||
      rows.size(0) % stack.height != 0 || rows.size(1) % 8 != 0) {
    fail("{}: {} is no contiguous stack of {} matrices whose rows are a multiple of 8 long", kChosenProduct,
         to_string(rows.shape()), stack.height);
  }
  return {stack.height, rows.size(0) / stack.height, rows.size(1)};
}

Tensor chosen_product(const MatrixStack& stack, Choice::Axis axis, const Tensor& x, const Shape& expected,
                      const Tensor& chosen, const Shape& result) {
  check_float(kChosenProduct, x);
  check_same_device(kChosenProduct, x, stack.rows);
  check_same_device(kChosenProduct, x, chosen);
  if (chosen.dim() != 1 || x.numel() == 0 || chosen.numel() == 0 || x.shape() != expected) {
    fail("{}: x {} does not fit indices {} into a stack {}", kChosenProduct, to_string(x.shape()),
         to_string(chosen.shape()), to_string(stack_shape(stack)));
  }
  const std::vector<RowRun> runs = row_runs(kChosenProduct, stack.rows);
  if (runs.size() > 1) {
    fail("{}: a stack {} of {} exceeds the largest buffer of {}", kChosenProduct,
         to_string(stack_shape(stack)), name(stack.rows.dtype()), x.device().info().name);
  }
  const bool tiled = axis == Choice::Axis::Batch;
  const graph::NodePtr left = operand_node(kChosenProduct, x, DType::F32, expected);
  const graph::NodePtr y =
      graph::make_node({.kind = graph::Kind::Product,
                        .shape = tiled ? result : Shape{1, 1, numel(result)},
                        .inputs = {tiled ? left : graph::reshape(left, {1, 1, x.numel()}), runs[0].node,
                                   index_node(kChosenProduct, chosen, chosen.shape())},
                        .batch_invariant = tiled,
                        .bits = static_cast<uint32_t>(axis),
                        .view = graph::row_major(stack_shape(stack), runs[0].view.offset)});
  Tensor product = tensor_of(graph::reshape(y, result), x.device());
  mark_no_gradient(kChosenProduct, {x, stack.rows}, product);
  return product;
}

}  // namespace

Tensor MatrixStack::by_tile(const Tensor& x, const Tensor& chosen) const {
  const Shape shape = stack_shape(*this);
  const int64_t tile = x.dim() == 3 ? x.size(1) : 1;
  if (tile > Choice::kMaxRows)
    fail("{}: a tile has {} rows, but may have {}", kChosenProduct, tile, Choice::kMaxRows);
  return chosen_product(*this, Choice::Axis::Batch, x, {chosen.numel(), tile, shape[2]}, chosen,
                        {chosen.numel(), tile, shape[1]});
}

Tensor MatrixStack::each(const Tensor& x, const Tensor& chosen) const {
  const Shape shape = stack_shape(*this);
  return chosen_product(*this, Choice::Axis::Outputs, x, {1, shape[2]}, chosen, {chosen.numel(), shape[1]});
}

Tensor MatrixStack::summed(const Tensor& x, const Tensor& chosen) const {
  const Shape shape = stack_shape(*this);
  return chosen_product(*this, Choice::Axis::Inner, x, {chosen.numel(), shape[2]}, chosen, {1, shape[1]});
}

}  // namespace rondo
