#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "graph/node.h"
#include "rondo/tensor.h"
#include "runtime/storage.h"
#include "tensor/nodes.h"

// What operations are written with. Making a tensor or mutating one may run pending work, which makes the
// nodes of other tensors stale, so an operation does either only as its last act. `op` is its name in errors.
namespace rondo {

struct TensorAccess {
  static TensorImpl& impl(const Tensor& x);
  static const std::shared_ptr<TensorImpl>& shared(const Tensor& x) { return x.impl_; }
  static Tensor wrap(std::shared_ptr<TensorImpl> impl);

  static Storage& storage(const Tensor& x);
  static View view(const Tensor& x);
  static Tensor whole(std::shared_ptr<Storage> storage);
  // Elements of x, named by their places in its storage. It is differentiable, as any view is.
  static Tensor viewed(const Tensor& x, View view);
};

// The axis counted from the front.
int check_axis(std::string_view op, const Tensor& x, int axis);
void check_same_device(std::string_view op, const Tensor& a, const Tensor& b);
void check_float(std::string_view op, const Tensor& x);
void check_plain_type(std::string_view op, DType type);

constexpr bool is_integer(DType type) {
  return !is_float(type) && !is_quantized(type) && type != DType::Bool;
}
DType promote(std::string_view op, DType a, DType b);
Shape broadcast_shapes(std::string_view op, const Shape& a, const Shape& b);
View broadcast_view(std::string_view op, View view, const Shape& shape);

// The present version of all of x's storage. Throws for packed weights.
const graph::NodePtr& storage_value(std::string_view op, const Tensor& x);

graph::NodePtr constant_node(std::string_view op, double number, DType type, Shape shape);
// x, converted to `type` and broadcast to `shape`.
graph::NodePtr operand_node(std::string_view op, const Operand& x, DType type, const Shape& shape);
// An integer tensor as i32, broadcast to `shape`.
graph::NodePtr index_node(std::string_view op, const Tensor& index, const Shape& shape);

// A new array of `shape`, from parts that tile it along `axis`.
graph::NodePtr concatenate(const std::vector<graph::NodePtr>& parts, int axis, const Shape& shape);

// Rows [first, first + view.shape[0]) of a matrix, as a view of one node.
struct RowRun {
  graph::NodePtr node;
  View view;
  int64_t first = 0;
};

// The runs of a matrix [rows, columns] that may be packed. There is at least one.
std::vector<RowRun> row_runs(std::string_view op, const Tensor& matrix);

}  // namespace rondo
