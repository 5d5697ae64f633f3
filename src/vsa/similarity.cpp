// Comparing hypervectors, and what is built on that: clean-up and binary layers.
#include "nn/functional/operands.h"
#include "rondo/search.h"
#include "rondo/sorting.h"
#include "search/metrics.h"
#include "tensor/math/float_parts.h"
#include "vsa/bits.h"
#include "vsa/common.h"

namespace rondo::vsa {
namespace {

struct Paired {
  Tensor rows, columns;
};

// Views that broadcast to every pair, each with its own last axis.
Paired paired(const Tensor& a, const Tensor& b) {
  if (a.dim() == 1 || b.dim() == 1) return {a, b};
  return {a.unsqueeze(-2), b.unsqueeze(-3)};
}

void check_comparable(std::string_view op, const Hypervectors& a, const Hypervectors& b) {
  check_alike(op, a, b);
  if (a.data().dim() > 1 && b.data().dim() > 1)
    broadcast_shapes(op, ending_in(batch_of(a), 1, {}), ending_in(batch_of(b), 1, {}));
}

void check_codebook(std::string_view op, std::string_view what, const Hypervectors& x,
                    const Hypervectors& book) {
  check_alike(op, x, book);
  if (book.data().dim() != 2 || book.data().size(0) == 0)
    fail("{}: expected a list of one or more hypervectors for {}, got {}", op, what, described(book));
}

Tensor agreements(const Hypervectors& a, const Hypervectors& b) {
  const auto [rows, columns] = paired(a.data(), b.data());
  if (a.model() != Model::BSC) return sum(rows == columns, -1).to(DType::I64);
  const Tensor differences =
      b.data().dim() == 2 ? search::distances(a.data(), b.data(), search::Metric::Hamming).to(DType::I64)
                          : count_bits(rows ^ columns);
  return a.space().dimensions - differences;
}

Tensor dot_in_f32(const Hypervectors& a, const Hypervectors& b) {
  if (a.model() == Model::BSC) return widen(2 * agreements(a, b) - a.space().dimensions);
  if (a.model() == Model::BSBC) return widen(agreements(a, b));
  const Autocast off(std::nullopt);
  const Tensor others = widen(b.data());
  return matmul(widen(a.data()), others.dim() > 1 ? others.transpose(-2, -1) : others);
}

Tensor finish_similarity(std::string_view op, const Tensor& value, const Hypervectors& a,
                         const Hypervectors& b) {
  return holds_floats(a.model()) ? value.to(promote(op, a.data().dtype(), b.data().dtype())) : value;
}

}  // namespace

Tensor dot_similarity(const Hypervectors& a, const Hypervectors& b) {
  check_comparable("dot_similarity", a, b);
  return finish_similarity("dot_similarity", dot_in_f32(a, b), a, b);
}

Tensor cosine_similarity(const Hypervectors& a, const Hypervectors& b) {
  constexpr std::string_view kOp = "cosine_similarity";
  check_comparable(kOp, a, b);
  if (!holds_floats(a.model())) return dot_in_f32(a, b) / a.space().dimensions;
  const search::ScaledRows x(a.data()), y(b.data());
  // b is often a large memory, so the product reads it as it is. Against rows shorter than 2^-16, no sum of
  // under 2^32 terms can overflow.
  const Tensor divisors = common_scale(x.lengths, x.lengths) * 0x1p17;
  const Tensor products = dot_in_f32(like(a, x.rows / divisors), b).unsqueeze(-1);
  const auto [rows, columns] = paired(x.lengths / divisors, y.lengths);
  const Tensor scales = paired(x.scales, y.scales).columns;
  return finish_similarity(kOp, (products * scales / (rows * columns)).squeeze(-1), a, b);
}

Tensor hamming_similarity(const Hypervectors& a, const Hypervectors& b) {
  check_comparable("hamming_similarity", a, b);
  return agreements(a, b);
}

Overlap overlap(const Hypervectors& a, const Hypervectors& b) {
  check_comparable("overlap", a, b);
  check_model("overlap", a, Model::BSC);
  const auto [rows, columns] = paired(a.data(), b.data());
  const Tensor shared = count_bits(rows & columns);
  const Tensor in_rows = count_bits(rows);
  const Tensor in_columns = count_bits(columns);
  return {shared, shared / maximum(in_rows + in_columns - shared, 1),
          shared / maximum(minimum(in_rows, in_columns), 1)};
}

Matches nearest(const Hypervectors& x, const Hypervectors& memory, int64_t k) {
  check_codebook("nearest", "the memory", x, memory);
  if (const int64_t count = memory.data().size(0); k < 0 || k > count)
    fail("nearest: k is {}, but the memory has {} hypervectors", k, count);
  if (x.model() == Model::BSBC) {
    const Sorted best = topk(cosine_similarity(x, memory), k);
    return {best.values, best.indices};
  }
  const bool is_packed = x.model() == Model::BSC;
  const auto [distances, indices] =
      search::topk(x.data(), memory.data(), k, is_packed ? search::Metric::Hamming : search::Metric::Cosine);
  const int64_t dimensions = x.space().dimensions;
  return {is_packed ? (dimensions - 2 * distances) / dimensions : 1 - distances, indices};
}

Hypervectors cleanup(const Hypervectors& x, const Hypervectors& memory) {
  check_codebook("cleanup", "the memory", x, memory);
  return memory.index_select(0, nearest(x, memory).indices.squeeze(-1));
}

Hypervectors binary_linear(const Hypervectors& x, const Hypervectors& weight, const Operand& threshold) {
  constexpr std::string_view kOp = "binary_linear";
  check_model(kOp, x, Model::BSC);
  check_codebook(kOp, "the weight", x, weight);
  const Tensor dots = dot_in_f32(x, weight);
  return from_dense(dots < setting(kOp, "the threshold", threshold, dots), Model::BSC);
}

Tensor unpack_linear(const Hypervectors& x, const Tensor& weight, const Tensor& bias) {
  constexpr std::string_view kOp = "unpack_linear";
  check_model(kOp, x, Model::BSC);
  check_floats(kOp, {weight}, {bias});
  if (weight.dim() != 2 || weight.size(1) != x.space().dimensions)
    fail("{}: a weight {} does not fit {}", kOp, to_string(weight.shape()), described(x));
  return linear(as_floats(x).data().to(weight.dtype()), weight, bias);
}

}  // namespace rondo::vsa
