#include <cmath>
#include <cstring>

#include "cpu/calls/nearest_routines.h"
#include "cpu/simd/vectors.h"
#include "graph/calls/nearest.h"

RONDO_SIMD_BEGIN
namespace {

using search::Metric;

// Four distant rows at a time, since a core reads faster from several places than from one.
struct FourRows {
  static constexpr int64_t kWordsAhead = 256;

  int64_t row[4];
  const Word* from[4];

  static int64_t steps(int64_t rows) { return (rows + 3) / 4; }

  HWY_INLINE FourRows(const Word* entries, int64_t rows, int64_t width, int64_t step) {
    RONDO_UNROLL
    for (int i = 0; i < 4; ++i) {
      row[i] = HWY_MIN(step + i * steps(rows), rows - 1);
      from[i] = entries + row[i] * width;
    }
  }

  // Calls add(i, the query's words, row i's words) over the width, with zeros past its end.
  template <typename Sums>
  HWY_INLINE void add_to(Sums& sums, const Word* query, int64_t width) const {
    const int64_t whole = width - width % kLanes;
    for (int64_t k = 0; k < whole; k += kLanes) {
      const Words q = LoadU(kU32, query + k);
      RONDO_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (k % kMaxLanes == 0) __builtin_prefetch(from[i] + k + kWordsAhead);
        sums.add(i, q, LoadU(kU32, from[i] + k));
      }
    }
    if (whole == width) return;
    const auto inside = FirstN(kU32, width - whole);
    const Words q = IfThenElseZero(inside, LoadU(kU32, query + whole));
    RONDO_UNROLL
    for (int i = 0; i < 4; ++i) sums.add(i, q, IfThenElseZero(inside, LoadU(kU32, from[i] + whole)));
  }
};

template <Metric kMetric>
struct FloatSums {
  Floats sums[4], squares[4];

  HWY_INLINE FloatSums() {
    RONDO_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = squares[i] = Zero(kF32);
  }

  HWY_INLINE void add(int i, Words query, Words entry) {
    const Floats q = BitCast(kF32, query);
    const Floats e = BitCast(kF32, entry);
    sums[i] = kMetric == Metric::L2 ? MulAdd(Sub(q, e), Sub(q, e), sums[i]) : MulAdd(q, e, sums[i]);
    if constexpr (kMetric == Metric::Cosine) squares[i] = MulAdd(e, e, squares[i]);
  }

  HWY_INLINE FourFloats lengths() const {
    return Max(Sqrt(sum4(squares[0], squares[1], squares[2], squares[3])), Set(kFour, search::kLeastLength));
  }

  HWY_INLINE FourFloats distances(FourFloats query_length) const {
    const FourFloats total = sum4(sums[0], sums[1], sums[2], sums[3]);
    if constexpr (kMetric == Metric::Cosine)
      return Sub(Set(kFour, 1.0F), Div(total, Mul(query_length, lengths())));
    return kMetric == Metric::Dot ? Neg(total) : total;
  }
};

// For vectors so long that their squares may overflow a float.
HWY_NOINLINE float long_cosine_distance(const Word* query, const Word* entry, int64_t width) {
  double product = 0, query_squares = 0, entry_squares = 0;
  for (int64_t i = 0; i < width; ++i) {
    float q, e;
    std::memcpy(&q, query + i, sizeof q);
    std::memcpy(&e, entry + i, sizeof e);
    product += double{q} * e;
    query_squares += double{q} * q;
    entry_squares += double{e} * e;
  }
  const auto length = [](double squares) {
    return std::fmax(std::sqrt(squares), double{search::kLeastLength});
  };
  return static_cast<float>(1 - product / (length(query_squares) * length(entry_squares)));
}

template <Metric kMetric>
void measure_floats(const Word* query, const Word* entries, int64_t rows, int64_t width, Word* keys) {
  FloatSums<kMetric> own;
  if constexpr (kMetric == Metric::Cosine) FourRows(query, 1, width, 0).add_to(own, query, width);
  const FourFloats query_length = own.lengths();
  for (int64_t step = 0; step < FourRows::steps(rows); ++step) {
    const FourRows four(entries, rows, width, step);
    FloatSums<kMetric> sums;
    four.add_to(sums, query, width);
    float distances[4];
    StoreU(sums.distances(query_length), kFour, distances);
    if constexpr (kMetric == Metric::Cosine) {
      float longer[4];
      StoreU(Max(query_length, sums.lengths()), kFour, longer);
      for (int i = 0; i < 4; ++i) {
        if (longer[i] > graph::kLongLength) distances[i] = long_cosine_distance(query, four.from[i], width);
      }
    }
    RONDO_UNROLL
    for (int i = 0; i < 4; ++i) std::memcpy(keys + four.row[i], distances + i, sizeof(Word));
  }
  const Words zero = Set(kU32, kZeroKey);
  for (int64_t row = 0; row < rows; row += kLanes) {
    const Words bits = LoadU(kU32, keys + row);
    const Words magnitude = AndNot(zero, bits);
    const Words key = IfThenElse(Eq(bits, magnitude), Add(zero, magnitude), Sub(zero, magnitude));
    StoreU(IfThenElse(RebindMask(kU32, IsNaN(BitCast(kF32, bits))), Set(kU32, kNanKey), key), kU32,
           keys + row);
  }
}

struct BitSums {
  static constexpr hn::ScalableTag<uint64_t> kU64 = {};

  hn::Vec<decltype(kU64)> sums[4];

  HWY_INLINE BitSums() {
    RONDO_UNROLL
    for (auto& sum : sums) sum = Zero(kU64);
  }

  HWY_INLINE void add(int i, Words query, Words entry) {
    sums[i] = Add(sums[i], PopulationCount(BitCast(kU64, Xor(query, entry))));
  }
};

void measure_bits(const Word* query, const Word* entries, int64_t rows, int64_t width, Word* keys) {
  for (int64_t step = 0; step < FourRows::steps(rows); ++step) {
    const FourRows four(entries, rows, width, step);
    BitSums bits;
    four.add_to(bits, query, width);
    // Two rows share each sum over the lanes.
    RONDO_UNROLL
    for (int i = 0; i < 4; i += 2) {
      const uint64_t both =
          GetLane(SumOfLanes(BitSums::kU64, Add(bits.sums[i], hn::ShiftLeft<32>(bits.sums[i + 1]))));
      keys[four.row[i]] = static_cast<Word>(both);
      keys[four.row[i + 1]] = static_cast<Word>(both >> 32);
    }
  }
}

void measure_rows(Metric metric, const Word* query, const Word* entries, int64_t rows, int64_t width,
                  Word* keys) {
  if (metric == Metric::L2) return measure_floats<Metric::L2>(query, entries, rows, width, keys);
  if (metric == Metric::Cosine) return measure_floats<Metric::Cosine>(query, entries, rows, width, keys);
  if (metric == Metric::Dot) return measure_floats<Metric::Dot>(query, entries, rows, width, keys);
  measure_bits(query, entries, rows, width, keys);
}

HWY_INLINE Floats nan_as_lowest(Floats values) { return IfThenElse(IsNaN(values), splat(-INFINITY), values); }

void bound_columns(const float* products, int64_t rows, const BoundTerms& terms, float* bounds) {
  for (int64_t column = 0; column < kStrip; column += kLanes) {
    const Floats factors = LoadU(kF32, terms.factors + column);
    Floats least = splat(INFINITY);
    for (int64_t row = 0; row < rows; ++row) {
      const Floats raised = Add(LoadU(kF32, products + row * kStrip + column), splat(terms.margin));
      const Floats bound = MulAdd(Mul(raised, factors), splat(terms.scales[row]), splat(terms.offsets[row]));
      least = Min(least, nan_as_lowest(bound));
    }
    StoreU(nan_as_lowest(Add(least, LoadU(kF32, terms.shifts + column))), kF32, bounds + column);
  }
}

}  // namespace

const NearestRoutines kNearestRoutines = {measure_rows, bound_columns};

RONDO_SIMD_END
