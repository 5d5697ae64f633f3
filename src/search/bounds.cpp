#include "search/bounds.h"

#include "base/arithmetic.h"
#include "graph/calls/nearest.h"
#include "plan/backend.h"
#include "rondo/math.h"
#include "search/metrics.h"
#include "tensor/access.h"

namespace rondo::search {
namespace {

// Directions have this length, which keeps their elements clear of f16's subnormals.
constexpr double kDirectionLength = 256;
// What rounding two directions to f16 can change their cosine by, even on a device that truncates.
constexpr double kHalfMargin = 1.01 * 0x1p-9;

// Relative to the sum of its terms' magnitudes, an f32 sum of `width` products is within (width + 2) 2^-24.
// A bound and the distance behind it have four such sums at most, and matrix units may truncate.
double summing_margin(int64_t width) { return static_cast<double>(width + 16) * 0x1p-21; }

// Any point will do as the origin of L2. The nearer it is to the vectors, the tighter their bounds are.
Tensor rough_centre(const Tensor& entries) {
  constexpr int64_t kSamples = 64;
  const int64_t count = entries.size(0);
  return nan_to_num(mean(entries.slice(0, 0, count, ceil_div(count, kSamples)), 0), 0, 0, 0);
}

}  // namespace

DistanceBounds::DistanceBounds(const Tensor& queries, const Tensor& entries, Metric metric) {
  const bool halves = entries.device().backend().target().half_matmul_rounding == Rounding::F16;
  const int64_t width = entries.size(1);
  const double slack = summing_margin(width);
  const double product_unit = kDirectionLength * kDirectionLength;
  margin_ = static_cast<float>((slack + (halves ? kHalfMargin : 0)) * product_unit);

  const Tensor centre = metric == Metric::L2 ? rough_centre(entries) : Tensor();
  // A length that overflows, or is NaN, leads to a bound of minus infinity.
  const auto side = [&](const Tensor& vectors, double factor, double term) {
    const Tensor x = centre.defined() ? vectors - centre : vectors;
    const Tensor squares = squared_lengths(x);
    const Tensor lengths = maximum(sqrt(squares), kLeastLength);
    Tensor directions = x * (kDirectionLength / lengths).unsqueeze(1);
    if (halves) directions = directions.to(DType::F16);
    if (halves && width % 8 != 0) directions = pad(directions, 1, 0, 8 - width % 8);
    const Tensor sizes = metric == Metric::Cosine ? where(isfinite(lengths), 1, lengths) : lengths;
    return Side{directions, sizes * factor,
                metric == Metric::L2 ? squares * (1 - slack) : full_like(lengths, term)};
  };
  queries_ = side(queries, (metric == Metric::L2 ? -2 : -1) / product_unit,
                  metric == Metric::Cosine ? 1 - slack : 0);
  entries_ = side(entries, 1, 0);
}

Tensor DistanceBounds::of(int64_t first, int64_t end) const {
  auto call = std::make_shared<graph::NearestBounds>();
  call->queries = end - first;
  call->entries = entries_.directions.size(0);
  call->width = entries_.directions.size(1);
  call->margin = margin_;
  call->family = graph::Call::Family::NearestBounds;
  call->label = "nearest_bounds";
  call->forms.assign(6, graph::Call::Form::Contiguous);
  call->results = {{DType::F32, {call->queries, ceil_div(call->entries, graph::kBoundedEntries)}}};
  call->flops = 2 * call->queries * call->entries * call->width;
  const auto range = [&](const Tensor& x) { return node_of(x.slice(0, first, end)); };
  return tensor_of(
      graph::call(call, {range(queries_.directions), node_of(entries_.directions), range(queries_.factors),
                         range(queries_.terms), node_of(entries_.factors), node_of(entries_.terms)})[0],
      entries_.directions.device());
}

}  // namespace rondo::search
