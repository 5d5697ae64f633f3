// Products with fixed ranks, distances, and parts of matrices.
#include <algorithm>

#include "base/fail.h"
#include "rondo/math.h"
#include "tensor/access.h"
#include "tensor/widening.h"

namespace rondo {
namespace {

void expect_shapes(bool fit, std::string_view op, std::string_view expected, const Tensor& a,
                   const Tensor& b) {
  if (!fit) fail("{}: expected {}, got {} and {}", op, expected, to_string(a.shape()), to_string(b.shape()));
}

// column - row, for the last two axes.
Tensor diagonal_numbers(std::string_view op, const Tensor& x) {
  if (x.dim() < 2) fail("{}: expected matrices, got shape {}", op, to_string(x.shape()));
  return arange(x.size(-1), DType::I32, x.device()) - arange(x.size(-2), DType::I32, x.device()).unsqueeze(1);
}

int64_t within_i32(int64_t number) { return std::clamp<int64_t>(number, INT32_MIN, INT32_MAX); }

}  // namespace

Tensor mm(const Tensor& a, const Tensor& b) {
  expect_shapes(a.dim() == 2 && b.dim() == 2 && a.size(1) == b.size(0), "mm", "[m, k] and [k, n]", a, b);
  return matmul(a, b);
}

Tensor bmm(const Tensor& a, const Tensor& b) {
  expect_shapes(a.dim() == 3 && b.dim() == 3 && a.size(0) == b.size(0) && a.size(2) == b.size(1), "bmm",
                "[batch, m, k] and [batch, k, n]", a, b);
  return matmul(a, b);
}

Tensor dot(const Tensor& a, const Tensor& b) {
  expect_shapes(a.dim() == 1 && a.shape() == b.shape(), "dot", "two vectors of one length", a, b);
  const DType type = promote("dot", a.dtype(), b.dtype());
  return sum(is_float(type) ? widen(a) * widen(b) : a * b).to(type);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  expect_shapes(a.dim() == 1 && b.dim() == 1, "outer", "two vectors", a, b);
  return a.unsqueeze(1) * b;
}

Tensor cdist(const Tensor& a, const Tensor& b, double order) {
  check_float("cdist", a);
  expect_shapes(a.dim() >= 2 && b.dim() >= 2 && a.size(-1) == b.size(-1), "cdist",
                "[..., m, width] and [..., n, width]", a, b);
  if (!(order >= 0)) fail("cdist: the order is {}, but must not be negative", order);
  return vector_norm(widen(a).unsqueeze(-2) - widen(b).unsqueeze(-3), order, {-1}).to(a.dtype());
}

Tensor tril(const Tensor& x, int64_t diagonal) {
  return where(diagonal_numbers("tril", x) <= within_i32(diagonal), x, false);
}

Tensor triu(const Tensor& x, int64_t diagonal) {
  return where(diagonal_numbers("triu", x) >= within_i32(diagonal), x, false);
}

Tensor diag(const Tensor& x, int64_t offset) {
  if (x.dim() == 2) return diagonal(x, offset).clone();
  if (x.dim() != 1) fail("diag: expected a vector or a matrix, got shape {}", to_string(x.shape()));
  const int64_t extra = std::abs(within_i32(offset));
  const Tensor padded = extra == 0 ? x : pad(x, 0, 0, extra);
  // Above the main diagonal each row holds one entry of x, and below it each column.
  const Tensor spread = padded.unsqueeze(offset > 0 ? 1 : 0).expand({padded.size(0), padded.size(0)});
  return where(diagonal_numbers("diag", spread) == offset, spread, false);
}

}  // namespace rondo
