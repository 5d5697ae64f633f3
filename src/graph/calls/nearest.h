#pragma once

#include "graph/call.h"
#include "rondo/metric.h"

// Nearest neighbours. All inputs are contiguous, and no result is fused.
namespace rondo::graph {

// So many neighbouring entries share a bound.
constexpr int64_t kBoundedEntries = 32;
// A GPU keeps the best so far in shared memory.
constexpr int64_t kMostNearestOnGpu = 1024;
// Squares overflow beyond a length of 2^64, so a cosine treats rows longer than this apart.
constexpr float kLongLength = 0x1p60F;

// (queries [queries, width], entries [entries, width], ...) gives the k nearest entries to each query, as
// their distances and their i64 labels, both [queries, k]. The order is by distance, with NaN last, and then
// by label. L2 is squared. Where the candidates run out, the label is -1 and the distance the type's largest.
//
// A device computes a distance the same way whatever else the call holds.
struct Nearest : CallOf<Nearest> {
  // The candidates, and the inputs that follow the first two. An entry's label is its row, unless given.
  enum class Among : uint8_t {
    All,
    // (lists [queries, probes], starts [lists + 1], labels [entries]), all integers: the rows from starts[i]
    // up to starts[i + 1], for each of the query's distinct lists i. One that is negative is empty.
    Lists,
    // (bounds [queries, groups]): all, but the kernel may rely on no distance in a group of kBoundedEntries
    // being below its bound, which is not NaN.
    Bounded,
  };

  search::Metric metric = search::Metric::L2;
  Among among = Among::All;
  int64_t queries = 1;
  int64_t entries = 1;
  int64_t width = 1;
  int64_t k = 1;
  int64_t probes = 0;
  // The last two inputs are a distance and a label for each query, and only what follows those counts.
  bool resumes = false;

  bool operator==(const Nearest&) const = default;
};

// (a [queries, width], b [entries, width], factors [queries], shifts [queries], scales [entries], offsets
// [entries]) gives [queries, groups]: for each group of kBoundedEntries, the least over its entries j of
//
//   (a[i].b[j] + margin) * factors[i] * scales[j] + offsets[j] + shifts[i],
//
// in that order, where NaN counts as minus infinity. The sides are f32, or f16 on a device with matrices, and
// then 8 divides the width.
struct NearestBounds : CallOf<NearestBounds> {
  int64_t queries = 1;
  int64_t entries = 1;
  int64_t width = 1;
  float margin = 0;

  bool operator==(const NearestBounds&) const = default;
};

}  // namespace rondo::graph
