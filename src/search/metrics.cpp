#include "search/metrics.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/fail.h"
#include "graph/calls/nearest.h"
#include "rondo/autograd.h"
#include "rondo/complex.h"
#include "rondo/math.h"
#include "tensor/access.h"

namespace rondo::search {
namespace {

constexpr std::array<std::string_view, 4> kMetricNames = {"l2", "cosine", "dot", "hamming"};

// Scaling a long row by this is exact, and leaves its length between kLeastLength and 2^64.
constexpr double kLongScale = 0x1p-81;

// Of f32 queries [..., width] with entries [count, width].
Tensor dot_products(const Tensor& queries, const Tensor& entries) {
  const Autocast off(std::nullopt);
  return linear(queries, entries);
}

// Nothing of [queries, count, width] is stored, but a step's positions must fit 31 bits. So the queries go in
// batches.
Tensor all_paired_distances(const Tensor& queries, const Tensor& entries, Metric metric) {
  if (queries.numel() * entries.size(0) <= INT32_MAX)
    return paired_distances(queries.unsqueeze(-2), entries, metric);
  std::vector<Tensor> batches =
      split(queries.reshape({-1, 1, queries.size(-1)}), std::max<int64_t>(INT32_MAX / entries.numel(), 1));
  for (Tensor& batch : batches) batch = paired_distances(batch, entries, metric);
  Shape shape = queries.shape();
  shape.back() = entries.size(0);
  return cat(batches).reshape(shape);
}

}  // namespace

std::string_view name(Metric metric) { return kMetricNames.at(static_cast<size_t>(metric)); }

Metric parse_metric(std::string_view text) {
  for (size_t i = 0; i < kMetricNames.size(); ++i) {
    if (text == kMetricNames[i]) return static_cast<Metric>(i);
  }
  fail("unknown metric '{}': expected l2, cosine, dot or hamming", text);
}

void check_vectors(std::string_view op, const Tensor& queries, const Tensor& entries, Metric metric) {
  if (queries.dim() < 1 || entries.dim() != 2 || queries.size(-1) != entries.size(1)) {
    fail("{}: expected queries [..., width] and entries [count, width], got {} and {}", op,
         to_string(queries.shape()), to_string(entries.shape()));
  }
  if (entries.size(1) == 0) fail("{}: the vectors have a width of 0", op);
  check_same_device(op, queries, entries);
  for (const DType type : {queries.dtype(), entries.dtype()}) {
    if (metric == Metric::Hamming && type != DType::I32 && type != DType::U32)
      fail("{}: the hamming metric takes bits packed in i32 or u32 words, got {}", op, rondo::name(type));
    if (metric != Metric::Hamming && !is_float(type))
      fail("{}: the {} metric takes floats, got {}", op, name(metric), rondo::name(type));
  }
}

Tensor squared_lengths(const Tensor& x) { return sum(x * x, -1); }

ScaledRows::ScaledRows(const Tensor& x) {
  const Tensor wide = x.to(DType::F32);
  const Tensor squares = squared_lengths(wide.detach()).unsqueeze(-1);
  scales = where(squares > graph::kLongLength * graph::kLongLength, kLongScale, 1.0);
  rows = wide * scales;
  lengths = maximum(vector_norm(rows, 2, {-1}, true), kLeastLength);
}

Tensor unit_rows(const Tensor& x) {
  const ScaledRows scaled(x);
  return scaled.rows / scaled.lengths;
}

Tensor paired_distances(const Tensor& a, const Tensor& b, Metric metric) {
  if (metric == Metric::Hamming)
    return sum(popcount(bitcast(a, DType::I32) ^ bitcast(b, DType::I32)), -1).to(DType::I32);
  if (metric == Metric::Cosine) return 1 - sum(unit_rows(a) * unit_rows(b), -1);
  if (metric == Metric::Dot) return -sum(a.to(DType::F32) * b.to(DType::F32), -1);
  return vector_norm(a.to(DType::F32) - b.to(DType::F32), 2, {-1});
}

Tensor distances(const Tensor& queries, const Tensor& entries, Metric metric) {
  check_vectors("distances", queries, entries, metric);
  if (metric == Metric::Cosine) return 1 - similarities(queries, entries, metric);
  if (metric == Metric::Dot) return -similarities(queries, entries, metric);
  return all_paired_distances(queries, entries, metric);
}

Tensor similarities(const Tensor& queries, const Tensor& entries, Metric metric) {
  if (metric == Metric::L2) fail("similarities: the metric must be cosine, dot or hamming, not l2");
  check_vectors("similarities", queries, entries, metric);
  if (metric == Metric::Hamming) return 1 - distances(queries, entries, metric) / (16 * entries.size(1));
  if (metric == Metric::Cosine) return dot_products(unit_rows(queries), unit_rows(entries));
  return dot_products(queries.to(DType::F32), entries.to(DType::F32));
}

Tensor hilbert_similarities(const Tensor& queries, const Tensor& entries) {
  if (queries.dim() < 2 || entries.dim() != 3 || queries.size(-1) != 2 || entries.size(2) != 2 ||
      queries.size(-2) != entries.size(1)) {
    fail(
        "hilbert_similarities: expected queries [..., width, 2] and entries [count, width, 2], got {} and {}",
        to_string(queries.shape()), to_string(entries.shape()));
  }
  check_vectors("hilbert_similarities", queries.flatten(-2), entries.flatten(-2), Metric::Cosine);
  // As real vectors, q.e is the product's real part, and (i q).e its imaginary part.
  const Tensor turned = make_complex(-queries.select(-1, 1), queries.select(-1, 0));
  const Tensor parts = similarities(stack({queries, turned}).flatten(-2), entries.flatten(-2));
  return complex_abs(make_complex(parts.select(0, 0), parts.select(0, 1)));
}

}  // namespace rondo::search
