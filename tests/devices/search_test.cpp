#include "rondo/search.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "devices/device_test.h"
#include "rondo/math.h"
#include "rondo/sorting.h"
#include "search/bounds.h"
#include "search/nearest.h"

namespace rondo::test {
namespace {

using search::Metric;
using search::Neighbors;

// Distances in f64, with L2 squared.
std::vector<double> distances_on_host(const Tensor& queries, const Tensor& entries, Metric metric) {
  const int64_t width = entries.size(1);
  const auto words = [](const Tensor& x) {
    std::vector<uint32_t> all(x.numel());
    x.read_bytes(std::as_writable_bytes(std::span(all)));
    return all;
  };
  const std::vector<uint32_t> all_queries = words(queries), all_entries = words(entries);
  std::vector<double> distances;
  for (const uint32_t* query = all_queries.data(); query != &all_queries.back() + 1; query += width) {
    for (const uint32_t* entry = all_entries.data(); entry != &all_entries.back() + 1; entry += width) {
      double bits = 0, apart = 0, product = 0, query_squares = 0, entry_squares = 0;
      for (int64_t i = 0; i < width; ++i) {
        const double q = std::bit_cast<float>(query[i]), e = std::bit_cast<float>(entry[i]);
        bits += __builtin_popcount(query[i] ^ entry[i]);
        apart += (q - e) * (q - e);
        product += q * e;
        query_squares += q * q;
        entry_squares += e * e;
      }
      const double lengths =
          std::max(std::sqrt(query_squares), 1e-12) * std::max(std::sqrt(entry_squares), 1e-12);
      distances.push_back(std::array{apart, 1 - product / lengths, -product, bits}[static_cast<int>(metric)]);
    }
  }
  return distances;
}

class Search : public DeviceTest {
 protected:
  // Small integers make every sum exact, and many of them equal.
  Tensor vectors(int64_t count, int64_t width, Metric metric) {
    if (metric == Metric::Hamming) return upload(random_.integers({count, width}, I32, INT32_MIN, INT32_MAX));
    return upload(metric == Metric::Cosine ? random_.normal({count, width})
                                           : random_.integers({count, width}, F32, -2, 2));
  }

  // Against a stable sort. `allowed` says whether an entry is a candidate for a query.
  static void expect_nearest(const Neighbors& found, const Tensor& queries, const Tensor& entries,
                             Metric metric, const std::function<bool(int64_t, int64_t)>& allowed = {}) {
    const int64_t count = entries.size(0), k = found.indices.size(1);
    SCOPED_TRACE(
        fmt::format("{} of {} for {} by {}", k, to_string(entries.shape()), queries.size(0), name(metric)));
    const std::vector<double> all = distances_on_host(queries, entries, metric);
    const std::vector<float> distances = found.distances.to_vector();
    const std::vector<int64_t> indices = found.indices.to_vector<int64_t>();
    const double rounding = metric == Metric::Cosine ? 1e-6 : 0;
    for (int64_t query = 0; query < queries.size(0); ++query) {
      const double* row = &all[query * count];
      std::vector<int64_t> order;
      for (int64_t entry = 0; entry < count; ++entry) {
        if (!allowed || allowed(query, entry)) order.push_back(entry);
      }
      std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
        return std::isnan(row[b]) ? !std::isnan(row[a]) : row[a] < row[b];
      });
      order.resize(k, -1);
      for (int64_t i = 0; i < k; ++i) {
        const int64_t index = indices[query * k + i];
        ASSERT_LT(index, count);
        const reference::Number expected = {order[i] < 0 ? kInfinity : row[order[i]], rounding};
        ASSERT_TRUE(index == order[i] || (rounding > 0 && index >= 0 && expected.admits(row[index])))
            << "query " << query << ", place " << i << ": " << index << ", not " << order[i];
        ASSERT_TRUE(expected.admits(distances[query * k + i]))
            << "query " << query << ", place " << i << ": " << distances[query * k + i];
      }
    }
  }

  void expect_nearest_of_all(int64_t queries, int64_t entries, int64_t width, int64_t k, Metric metric) {
    const Tensor q = vectors(queries, width, metric), e = vectors(entries, width, metric);
    expect_nearest(search::nearest_among(q, e, k, metric), q, e, metric);
    if (!is_software())
      expect_nearest(compiled_search([&] { return search::nearest_among(q, e, k, metric); }), q, e, metric);
  }

  static Neighbors compiled_search(const std::function<Neighbors()>& find) {
    const Tensors results = compile([&] {
                              const Neighbors found = find();
                              return Tensors{found.distances, found.indices};
                            }).call({});
    return {results[0], results[1]};
  }

  static void expect_same(const Neighbors& found, const Neighbors& expected) {
    EXPECT_EQ(found.indices.to_vector<int64_t>(), expected.indices.to_vector<int64_t>());
    EXPECT_THAT(found.distances.to_vector(),
                testing::Pointwise(testing::NanSensitiveFloatEq(), expected.distances.to_vector()));
  }

  // A software renderer takes long over each kernel, so at the least limits it runs one metric.
  std::vector<Metric> float_metrics() const {
    if (is_software() && GetParam().limits != gpu::VulkanLimits::Native) return {Metric::L2};
    return {Metric::L2, Metric::Cosine, Metric::Dot};
  }
};
INSTANTIATE_TEST_SUITE_P(, Search, testing::ValuesIn(test_devices(false)), testing::PrintToStringParamName());

TEST_P(Search, MatchesAStableSortByEachMetric) {
  std::vector<Metric> metrics = float_metrics();
  metrics.push_back(Metric::Hamming);
  for (const Metric metric : metrics) {
    expect_nearest_of_all(1, 2100, 36, 10, metric);
    expect_nearest_of_all(3, 301, 67, 1, metric);
  }
}

TEST_P(Search, TakesEveryWidthAndCount) {
  for (const int64_t width : {1, 5, 2052}) {
    for (const Metric metric : {Metric::L2, Metric::Hamming}) {
      if (is_software() && (metric == Metric::L2) == (width == 1)) continue;
      expect_nearest_of_all(width > 100 ? 9 : 70, 45, width, 45, metric);
      expect_nearest_of_all(9, 1, width, 1, metric);
    }
  }
}

// A GPU takes more than 1,024 in rounds, which must not lose or repeat any of a run of ties.
TEST_P(Search, TakesAnyK) {
  expect_nearest_of_all(2, 1100, 36, 1060, Metric::L2);
  if (is_software()) return;
  expect_nearest_of_all(1, 40000, 3, 2100, Metric::Hamming);
  expect_nearest_of_all(3, 3000, 8, 300, Metric::Dot);
}

TEST_P(Search, RanksNanLast) {
  const std::vector<double> firsts = {kNan, 3, kInfinity, -kNan, 1, 3};
  const Tensor e = pad(upload(values(F32, {6, 1}, firsts)), 1, 0, 35);
  const Tensor q = pad(upload(values(F32, {2, 1}, {2, kNan})), 1, 0, 35);
  for (const Metric metric : float_metrics())
    expect_nearest(search::nearest_among(q, e, 6, metric), q, e, metric);
}

TEST_P(Search, ByBoundsMatchesAStableSort) {
  for (const Metric metric : float_metrics()) {
    const Tensor q = vectors(37, 36, metric), e = vectors(1003, 36, metric);
    // The bounds of 24 queries at a time.
    const auto find = [&] { return search::nearest_by_bounds(q, e, 3, metric, int64_t{24} * 32 * 4); };
    expect_nearest(find(), q, e, metric);
    if (!is_software()) expect_nearest(compiled_search(find), q, e, metric);
  }
}

// Rows far from the origin, rows too close together for f16, and lengths from zero to overflowing.
TEST_P(Search, BoundsLoseNothingOnAwkwardVectors) {
  const int64_t count = 640, width = 36;
  std::vector<double> numbers = random_.normals(count * width);
  for (int64_t i = 0; i < count * width; ++i) {
    const int64_t row = i / width;
    if (row % 64 < 24) numbers[i] = 1000 + numbers[i] * 1e-3;
    if (row % 64 == 31)
      numbers[i] *= std::array{0.0, 1e-30, 1e-15, 1e5, 1e18, 1e25, kInfinity, kNan}[row / 64 % 8];
  }
  const Tensor e = upload(values(F32, {count, width}, numbers));
  const Tensor q = cat({e.slice(0, 31, count, 64), e.slice(0, 0, count, 23) * (1 + 1e-6)});
  for (const Metric metric : float_metrics()) {
    SCOPED_TRACE(name(metric));
    expect_same(search::nearest_by_bounds(q, e, 3, metric, 1 << 20), search::nearest_among(q, e, 3, metric));
  }
}

// Bounds that were too low would still give right answers, slowly.
TEST_P(Search, BoundsLieJustBelowTheLeastDistanceOfEachGroup) {
  const int64_t count = 203, width = 36, groups = 7;
  for (const Metric metric : float_metrics()) {
    const double mean = metric == Metric::L2 ? 100 : 0;
    const Tensor q = upload(random_.normal({37, width}, F32, 1, mean));
    const Tensor e = upload(random_.normal({count, width}, F32, 1, mean));
    const std::vector<double> all = distances_on_host(q, e, metric);
    const std::vector<float> bounds = search::DistanceBounds(q, e, metric).of(0, 37).to_vector();
    for (int64_t i = 0; i < std::ssize(bounds); ++i) {
      const auto row = all.begin() + i / groups * count;
      const double least =
          *std::min_element(row + i % groups * 32, row + std::min(i % groups * 32 + 32, count));
      ASSERT_LT(bounds[i], least) << name(metric) << " " << i;
      ASSERT_GT(bounds[i], least - (metric == Metric::Cosine ? 0.005 : 0.4)) << name(metric) << " " << i;
    }
  }
}

TEST_P(Search, ListsAreAllThatIsRead) {
  const std::vector<double> starts = {0, 0, 3, 400, 405, 405, 700};
  const std::vector<double> lists = {2, 5, 1, 3, 0, 4, 3, -1};
  const std::vector<double> labels = random_.permutation(700);
  std::vector<int64_t> owners(labels.size());
  for (size_t row = 0; row < labels.size(); ++row)
    owners[static_cast<size_t>(labels[row])] = std::ranges::upper_bound(starts, row) - starts.begin() - 1;

  const Tensor q = vectors(4, 36, Metric::L2), e = vectors(700, 36, Metric::L2);
  const Tensor numbers = upload(values(I64, {700}, labels));
  for (const int64_t count : {4, 1}) {
    const Tensor some = q.slice(0, 0, count);
    const Tensors inputs = {upload(values(I64, {4, 2}, lists)).slice(0, 0, count),
                            upload(values(I64, {7}, starts)), numbers};
    const Neighbors found = search::nearest_among(some, index_select(e, 0, numbers), 12, Metric::L2,
                                                  {graph::Nearest::Among::Lists, inputs});
    expect_nearest(found, some, e, Metric::L2, [&](int64_t query, int64_t entry) {
      const auto owner = static_cast<double>(owners[entry]);
      return lists[2 * query] == owner || lists[2 * query + 1] == owner;
    });
  }
}

// With the tiles and the workgroups that real searches get.
TEST_P(Search, LargeSearchesMatchTheComposition) {
  if (is_software()) GTEST_SKIP() << "it would take a software renderer minutes";
  const int64_t count = is_gpu() ? 300001 : 9001;
  for (const Metric metric : {Metric::L2, Metric::Dot, Metric::Hamming}) {
    for (const int64_t queries : {1, 150}) {
      const Tensor q = vectors(queries, is_gpu() ? 72 : 28, metric), e = vectors(count, q.size(1), metric);
      const auto find = [&] { return search::topk(q, e, 10, metric); };
      std::vector<Tensor> distances, indices;
      for (const Tensor& some : split(q, 30)) {
        const Sorted first = topk(search::distances(some, e, metric), 10, -1, false);
        distances.push_back(first.values);
        indices.push_back(first.indices);
      }
      expect_same(find(), {cat(distances), cat(indices)});
      expect_same(compiled_search(find), {cat(distances), cat(indices)});
    }
  }
}

}  // namespace
}  // namespace rondo::test
