// Matrix products and attention.
#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "rondo/ops.h"
#include "runtime/runtime.h"
#include "tensor/access.h"
#include "tensor/autograd/differentiable.h"
#include "tensor/inference.h"
#include "tensor/variants.h"

namespace rondo {
namespace {

using graph::Kind;
using graph::NodePtr;

thread_local bool batch_invariant = false;

// x [batch, rows, inner] by a view [batch, outputs, inner] of w.
NodePtr product(const NodePtr& x, const NodePtr& w, View view) {
  if (view.shape[2] == 1) view.strides[2] = 1;
  const Shape shape = {x->shape[0], x->shape[1], view.shape[1]};
  return graph::make_node({.kind = Kind::Product,
                           .shape = shape,
                           .inputs = {x, w},
                           .batch_invariant = batch_invariant,
                           .view = std::move(view)});
}

void check_sides(std::string_view op, const Tensor& x, const Tensor& w) {
  check_same_device(op, x, w);
  check_float(op, x);
  if (!is_quantized(w.dtype())) check_float(op, w);
}

// x [..., inner] by weight [outputs, inner], in f32.
NodePtr apply_matrix(std::string_view op, const Tensor& x, const Tensor& weight) {
  Shape shape = x.shape();
  shape.pop_back();
  const int64_t rows = numel(shape);
  const NodePtr left = graph::reshape(operand_node(op, x, DType::F32, x.shape()), {1, rows, x.size(-1)});
  std::vector<NodePtr> parts;
  for (RowRun& run : row_runs(op, weight)) {
    run.view.shape.insert(run.view.shape.begin(), 1);
    run.view.strides.insert(run.view.strides.begin(), 0);
    parts.push_back(product(left, run.node, std::move(run.view)));
  }
  shape.push_back(weight.size(0));
  return graph::reshape(concatenate(parts, 2, {1, rows, weight.size(0)}), shape);
}

// Both of these sum over the last axis of each side, so their rules pass transposed views. A rule's products
// stay f32, and the backward pass rounds them if their input needs it.
Tensor affine(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias, DType type);
Tensor batched_product(const Tensor& a, const Tensor& b, DType type);

Tensor transposed(const Tensor& x) { return x.transpose(-1, -2); }

bool is_column_major(const Tensor& x) {
  return x.dim() >= 2 && x.size(-1) > 1 && x.size(-2) > 1 && x.strides()[x.dim() - 2] == 1 &&
         x.strides().back() != 1;
}

// a by b transposed, in f32. It is laid out as the input whose gradient it is, so undoing a transpose is
// free.
Tensor product_gradient(const Tensor& a, const Tensor& b, bool column_major) {
  if (column_major) return transposed(product_gradient(b, a, false));
  return b.dim() == 2 ? affine("matmul", a, b, {}, DType::F32) : batched_product(a, b, DType::F32);
}

// g [..., outputs] by packed weights [outputs, inner], which are decoded a run of rows at a time.
Tensor packed_product_gradient(const Tensor& g, const Tensor& weight) {
  constexpr int64_t kMostDecoded = int64_t{1} << 24;
  const int64_t most = std::min(kMostDecoded, g.device().backend().target().max_buffer_bytes / 4);
  const int64_t step = std::max<int64_t>(most / weight.size(1), 1);
  Tensor total;
  for (int64_t first = 0; first == 0 || first < weight.size(0); first += step) {
    const Tensor rows = weight.slice(0, first, first + step);
    const Tensor decoded = index_select(rows, 0, arange(rows.size(0), DType::I32, g.device())).to(g.dtype());
    const Tensor part = product_gradient(g.slice(-1, first, first + step), transposed(decoded), false);
    total = first == 0 ? part : total + part;
  }
  return total;
}

Tensor as_matrix(const Tensor& x) {
  return x.dim() == 2 ? x : x.reshape({numel({x.shape().begin(), x.shape().end() - 1}), x.size(-1)});
}

// x [..., inner] by weight [outputs, inner], plus the bias, rounded once.
Tensor affine(std::string_view op, const Tensor& x, const Tensor& weight, const Tensor& bias, DType type) {
  const auto forward = [&] {
    NodePtr y = apply_matrix(op, x, weight);
    if (bias.defined()) y = graph::apply(Op::Add, {y, operand_node(op, bias, DType::F32, y->shape)});
    return varied(op, tensor_of(graph::cast(y, type), x.device()), [&] {
      return std::vector{x, weight, bias};
    });
  };
  const auto rule = [x_by_columns = x.dim() == 2 && is_column_major(x),
                     weight_by_columns = is_column_major(weight)](const Backward& backward) {
    const Tensor& g = backward.gradients[0];
    std::vector<Tensor> gradients = {{}, {}, g};
    if (backward.needed[1]) {
      gradients[1] = product_gradient(transposed(as_matrix(g)), transposed(as_matrix(backward.inputs[0])),
                                      weight_by_columns);
    }
    if (backward.needed[0]) {
      const Tensor& matrix = backward.inputs[1];
      gradients[0] = TensorAccess::storage(matrix).is_packed()
                         ? packed_product_gradient(g, matrix)
                         : product_gradient(g, transposed(matrix), x_by_columns);
    }
    return gradients;
  };
  return differentiable(op, {x, weight, bias}, Saves::Factors, forward, rule);
}

// a [..., rows, inner] by b [..., outputs, inner].
Tensor batched_product(const Tensor& a, const Tensor& b, DType type) {
  const auto forward = [&] {
    const Shape batch = broadcast_shapes("matmul", {a.shape().begin(), a.shape().end() - 2},
                                         {b.shape().begin(), b.shape().end() - 2});
    const auto batched = [&](int64_t rows, int64_t columns) {
      Shape shape = batch;
      shape.insert(shape.end(), {rows, columns});
      return shape;
    };
    const int64_t rows = a.size(-2);
    const int64_t inner = a.size(-1);
    const int64_t outputs = b.size(-2);
    const Tensor right = b.expand(batched(outputs, inner)).reshape({numel(batch), outputs, inner});
    const NodePtr left = graph::reshape(operand_node("matmul", a, DType::F32, batched(rows, inner)),
                                        {numel(batch), rows, inner});
    const NodePtr y = product(left, storage_value("matmul", right), TensorAccess::view(right));
    return tensor_of(graph::cast(graph::reshape(y, batched(rows, outputs)), type), a.device());
  };
  const auto rule = [a_by_columns = is_column_major(a),
                     b_by_columns = is_column_major(b)](const Backward& backward) {
    const Tensor& g = backward.gradients[0];
    return std::vector{
        backward.needed[0] ? product_gradient(g, transposed(backward.inputs[1]), a_by_columns) : Tensor(),
        backward.needed[1] ? product_gradient(transposed(g), transposed(backward.inputs[0]), b_by_columns)
                           : Tensor()};
  };
  return differentiable("matmul", {a, b}, Saves::Factors, forward, rule);
}

NodePtr cache_node(std::string_view op, const Tensor& cache) {
  if (cache.dtype() != DType::F16 || cache.dim() != 4 || cache.numel() == 0 || !cache.is_contiguous() ||
      cache.numel() != numel(TensorAccess::storage(cache).shape())) {
    fail("{}: a cache is a whole f16 tensor [pages, page_size, kv_heads, head_width], got {} {}", op,
         name(cache.dtype()), to_string(cache.shape()));
  }
  return graph::reshape(storage_value(op, cache), cache.shape());
}

// Adds the page table, sequences and positions for x [tokens, ...].
void add_places(std::string_view op, graph::Node& node, const Tensor& x, const PagedTokens& tokens) {
  const Shape count = {x.size(0)};
  if (tokens.page_table.dim() != 2 || tokens.page_table.numel() == 0 || tokens.sequences.shape() != count ||
      tokens.positions.shape() != count) {
    fail("{}: {} tokens do not fit a page table {}, sequences {} and positions {}", op, count[0],
         to_string(tokens.page_table.shape()), to_string(tokens.sequences.shape()),
         to_string(tokens.positions.shape()));
  }
  for (const Tensor* indices : {&tokens.page_table, &tokens.sequences, &tokens.positions}) {
    check_same_device(op, x, *indices);
    node.inputs.push_back(index_node(op, *indices, indices->shape()));
  }
}

}  // namespace

BatchInvariant::BatchInvariant(bool enabled) : previous_(std::exchange(batch_invariant, enabled)) {}
BatchInvariant::~BatchInvariant() { batch_invariant = previous_; }
bool BatchInvariant::enabled() { return batch_invariant; }

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  check_sides("linear", x, weight);
  if (x.dim() == 0 || weight.dim() != 2 || weight.size(1) != x.size(-1)) {
    fail("linear: expected x [..., in] and weight [out, in], got {} and {}", to_string(x.shape()),
         to_string(weight.shape()));
  }
  if (bias.defined()) check_same_device("linear", x, bias);
  const Tensor left = autocast(x);
  return affine("linear", left, autocast(weight), bias, left.dtype());
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  check_sides("matmul", a, b);
  if (a.dim() == 0 || b.dim() == 0 || a.size(-1) != b.size(b.dim() == 1 ? 0 : -2)) {
    fail("matmul: inner sizes differ: {} by {}", to_string(a.shape()), to_string(b.shape()));
  }
  if (b.dim() == 1) return matmul(a, b.unsqueeze(1)).squeeze(-1);
  if (a.dim() == 1 && b.dim() > 2) return matmul(a.unsqueeze(0), b).squeeze(-2);
  const Tensor left = autocast(a);
  const Tensor right = autocast(b).transpose(-1, -2);
  return b.dim() == 2 ? affine("matmul", left, right, {}, left.dtype())
                      : batched_product(left, right, left.dtype());
}

void paged_write(const Tensor& cache, const Tensor& values, const PagedTokens& tokens) {
  constexpr std::string_view kOp = "paged_write";
  graph::Node node{.kind = Kind::PagedWrite,
                   .type = DType::F16,
                   .shape = cache.shape(),
                   .inputs = {cache_node(kOp, cache)}};
  check_same_device(kOp, cache, values);
  check_float(kOp, values);
  if (values.dim() != 3 || values.size(1) != cache.size(2) || values.size(2) != cache.size(3)) {
    fail("{}: values {} do not fit a cache {}", kOp, to_string(values.shape()), to_string(cache.shape()));
  }
  node.inputs.push_back(operand_node(kOp, values, DType::F32, values.shape()));
  add_places(kOp, node, values, tokens);
  if (records_mutation(kOp, cache, values)) mark_no_gradient(kOp, {values}, cache);
  Storage& storage = TensorAccess::storage(cache);
  storage.assign(graph::reshape(graph::make_node(std::move(node)), storage.shape()));
  Runtime::of(cache.device()).count_operation();
}

Tensor paged_attention(const Tensor& query, const Tensor& keys, const Tensor& values,
                       const PagedTokens& tokens, float scale) {
  return paged_attention(query, keys, values, tokens, PagedScores{scale});
}

Tensor paged_attention(const Tensor& query, const Tensor& keys, const Tensor& values,
                       const PagedTokens& tokens, const PagedScores& scores) {
  constexpr std::string_view kOp = "paged_attention";
  check_float(kOp, query);
  check_same_device(kOp, query, keys);
  check_same_device(kOp, query, values);
  graph::Node node{.kind = Kind::PagedAttention,
                   .shape = query.shape(),
                   .inputs = {operand_node(kOp, query, DType::F32, query.shape()), cache_node(kOp, keys),
                              cache_node(kOp, values)},
                   .batch_invariant = batch_invariant,
                   .distinct_sequences = tokens.distinct_sequences,
                   .scalar = scores.scale,
                   .index_limit = scores.window};
  if (query.dim() != 3 || keys.shape() != values.shape() || query.size(2) != keys.size(3) ||
      query.size(1) % keys.size(2) != 0) {
    fail("{}: a query {} does not fit keys {} and values {}", kOp, to_string(query.shape()),
         to_string(keys.shape()), to_string(values.shape()));
  }
  if (keys.size(1) % 64 != 0)
    fail("{}: the page size is {}, but must be a multiple of 64", kOp, keys.size(1));
  if (keys.size(3) % 8 != 0 || keys.size(3) > 256) {
    fail("{}: the head width is {}, but must be a multiple of 8, up to 256", kOp, keys.size(3));
  }
  if (scores.window < 0 || scores.window > INT32_MAX)
    fail("{}: the window is {}, but must be from 0 to {}", kOp, scores.window, INT32_MAX);
  add_places(kOp, node, query, tokens);
  if (scores.sinks.defined()) {
    check_same_device(kOp, query, scores.sinks);
    node.inputs.push_back(operand_node(kOp, scores.sinks, DType::F32, {query.size(1)}));
  }
  Tensor y = tensor_of(graph::cast(graph::make_node(std::move(node)), query.dtype()), query.device());
  mark_no_gradient(kOp, {query, keys, values}, y);
  return y;
}

}  // namespace rondo
