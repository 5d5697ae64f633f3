// An order is cut into chunks of degrees and tiles of pairs. The recurrence fills a small table for one of
// each, and every signal then takes its products with that table. Apart, both loops have enough independent
// sums to keep the multipliers busy with 16 registers.
#include <cstring>

#include "cpu/calls/sphere_routines.h"
#include "cpu/simd/lane_rows.h"
#include "cpu/simd/vectors.h"
#include "graph/calls/sphere.h"

RONDO_SIMD_BEGIN
namespace {

using graph::kLegendreBlock;

constexpr int kPairVectors = LegendreOrder::kTileVectors;
constexpr int64_t kTilePairs = kPairVectors * kLanes;
constexpr int64_t kChunkDegrees = 4 * kLegendreBlock;

// Degrees [begin, end) of the chunk that starts at `chunk`, all counted from the order.
struct DegreeRange {
  int64_t chunk, begin, end;
};

// Row j - chunk holds `even` or `odd`, whichever degree j has.
struct HarmonicTable {
  HWY_ALIGN float rows[kChunkDegrees][kTilePairs];
};

// GCC would load a vector again in each multiplication that uses it, and loads would limit the loop.
HWY_INLINE Floats load_once(const float* from) {
  Floats values = Load(kF32, from);
#ifdef __x86_64__
  __asm__("" : "+v"(values.raw));
#endif
  return values;
}

// A vector of one row of a table, with zeros for the pairs past the last.
HWY_INLINE Floats load_pairs(const LegendreOrder& order, const float* table, int64_t row, int64_t pair) {
  const float* values = table + row * order.pairs;
  if (HWY_LIKELY(pair + kLanes <= order.pairs)) return LoadU(kF32, values + pair);
  if (pair >= order.pairs) return Zero(kF32);
  return IfThenElseZero(FirstN(kF32, order.pairs - pair), LoadU(kF32, values + pair));
}

HWY_INLINE int64_t joining_degree(const LegendreOrder& order, int64_t pair) {
  return static_cast<int64_t>(order.seeds[pair]) * kLegendreBlock;
}

// A tile joins with its pair that is nearest the equator.
HWY_INLINE int64_t tile_joining_degree(const LegendreOrder& order, int64_t tile) {
  return joining_degree(order, HWY_MIN(tile + kTilePairs, order.pairs) - 1);
}

// The first pair of the first tile that joins before degree `end`. There may be none.
HWY_INLINE int64_t first_joined_tile(const LegendreOrder& order, int64_t end) {
  int64_t tile = 0;
  while (tile < order.pairs && tile_joining_degree(order, tile) >= end) tile += kTilePairs;
  return tile;
}

// The working memory has an entry for each tile: the recurrence's state, and then each signal's folded
// terms. Those are the sum and the difference of the hemispheres, which go with the even and the odd degrees.
class TileScratch {
 public:
  HWY_INLINE TileScratch(float* scratch, int64_t signals, int64_t tile)
      : data_(scratch + tile * (2 + 4 * signals)) {}

  // [2, kTilePairs]: `even` and `odd`.
  HWY_INLINE float* state() const { return data_; }
  // [2, kTilePairs]: the real and the imaginary parts.
  HWY_INLINE float* folded(int64_t signal, int64_t parity) const {
    return data_ + (2 + 4 * signal + 2 * parity) * kTilePairs;
  }

 private:
  float* data_;
};

// Two rows of a tile, in registers.
struct TileRows {
  Floats first[kPairVectors], second[kPairVectors];
};

HWY_INLINE TileRows load_tile_rows(const float* from, bool zeros = false) {
  TileRows rows;
  RONDO_UNROLL
  for (int v = 0; v < kPairVectors; ++v) {
    rows.first[v] = zeros ? Zero(kF32) : LoadU(kF32, from + v * kLanes);
    rows.second[v] = zeros ? Zero(kF32) : LoadU(kF32, from + kTilePairs + v * kLanes);
  }
  return rows;
}

HWY_INLINE void store_tile_rows(const TileRows& rows, float* to) {
  RONDO_UNROLL
  for (int v = 0; v < kPairVectors; ++v) {
    StoreU(rows.first[v], kF32, to + v * kLanes);
    StoreU(rows.second[v], kF32, to + kTilePairs + v * kLanes);
  }
}

HWY_INLINE void run_recurrence(const LegendreOrder& order, int64_t tile, DegreeRange range, bool joins,
                               float* state, HarmonicTable& table) {
  TileRows values = load_tile_rows(state, joins);
  Floats* even = values.first;
  Floats* odd = values.second;
  Floats squares[kPairVectors];
  RONDO_UNROLL
  for (int v = 0; v < kPairVectors; ++v)
    squares[v] = load_pairs(order, order.latitudes, 1, tile + v * kLanes);
  const float* factors = order.factors;
  const int64_t last_joining = joining_degree(order, tile);
  for (int64_t j = range.begin; j < range.end;) {
    int64_t end = range.end;
    if (j <= last_joining) {
      const int64_t block = j / kLegendreBlock;
      RONDO_UNROLL
      for (int v = 0; v < kPairVectors; ++v) {
        const int64_t pair = tile + v * kLanes;
        const auto joining = Eq(load_pairs(order, order.seeds, 0, pair), splat(static_cast<float>(block)));
        even[v] = IfThenElse(joining, load_pairs(order, order.seeds, 1, pair), even[v]);
        odd[v] = IfThenElse(joining, load_pairs(order, order.seeds, 2, pair), odd[v]);
      }
      if (j < last_joining) end = HWY_MIN(end, j + kLegendreBlock);
    }
    for (; j < end; j += 2) {
      const Floats even_factor = splat(factors[j]), odd_factor = splat(factors[j + 1]);
      RONDO_UNROLL
      for (int v = 0; v < kPairVectors; ++v) {
        Store(even[v], kF32, table.rows[j - range.chunk] + v * kLanes);
        odd[v] = MulSub(even_factor, even[v], odd[v]);
        Store(odd[v], kF32, table.rows[j - range.chunk + 1] + v * kLanes);
        even[v] = MulSub(Mul(odd_factor, squares[v]), odd[v], even[v]);
      }
    }
  }
  store_tile_rows(values, state);
}

// The scales of degrees j and j + 1, for both parts of each.
HWY_INLINE FourFloats two_scales(const LegendreOrder& order, int64_t j) {
  const FourFloats scales = LoadU(kFour, order.scales + j);
  return InterleaveLower(kFour, scales, scales);
}

// Synthesis.

HWY_INLINE void sum_degrees(const HarmonicTable& table, DegreeRange range, int64_t parity,
                            const float* coefficients, bool joins, float* folded) {
  TileRows sums = load_tile_rows(folded, joins);
  for (int64_t j = range.begin - range.chunk + parity; j < range.end - range.chunk; j += 2) {
    const Floats re = splat(coefficients[2 * j]), im = splat(coefficients[2 * j + 1]);
    RONDO_UNROLL
    for (int v = 0; v < kPairVectors; ++v) {
      const Floats harmonic = load_once(table.rows[j] + v * kLanes);
      sums.first[v] = MulAdd(harmonic, re, sums.first[v]);
      sums.second[v] = MulAdd(harmonic, im, sums.second[v]);
    }
  }
  store_tile_rows(sums, folded);
}

HWY_INLINE void unfold_terms(const LegendreOrder& order, int64_t pair, const float* even, const float* odd,
                             float* terms) {
  const Floats x = load_pairs(order, order.latitudes, 0, pair);
  const Floats even_re = LoadU(kF32, even), even_im = LoadU(kF32, even + kTilePairs);
  const Floats odd_re = LoadU(kF32, odd), odd_im = LoadU(kF32, odd + kTilePairs);
  Floats v[4] = {MulAdd(x, odd_re, even_re), MulAdd(x, odd_im, even_im), NegMulAdd(x, odd_re, even_re),
                 NegMulAdd(x, odd_im, even_im)};
  if (HWY_LIKELY(pair + kLanes <= order.pairs))
    return LaneRows<float>({terms + 4 * pair, 4}, kLanes).store(0, v);
  float partial[4 * kLanes];
  LaneRows<float>({partial, 4}, kLanes).store(0, v);
  std::memcpy(terms + 4 * pair, partial, (order.pairs - pair) * 4 * sizeof(float));
}

void synthesize_order(const LegendreOrder& tables, int64_t signals, const float* const* spectra,
                      float* const* terms, float* scratch) {
  const LegendreOrder order = tables;  // No store can change a copy.
  HarmonicTable table;
  float coefficients[LegendreOrder::kMostSignals][2 * kChunkDegrees];
  for (int64_t chunk = 0; chunk < order.degrees; chunk += kChunkDegrees) {
    const int64_t end = HWY_MIN(chunk + kChunkDegrees, order.degrees);
    for (int64_t signal = 0; signal < signals; ++signal) {
      for (int64_t j = chunk; j < end; j += 2) {
        StoreU(Mul(LoadU(kFour, spectra[signal] + 2 * j), two_scales(order, j)), kFour,
               coefficients[signal] + 2 * (j - chunk));
      }
    }
    for (int64_t tile = first_joined_tile(order, end); tile < order.pairs; tile += kTilePairs) {
      const TileScratch memory(scratch, signals, tile);
      const int64_t joining = tile_joining_degree(order, tile);
      const DegreeRange range = {chunk, HWY_MAX(chunk, joining), end};
      run_recurrence(order, tile, range, joining >= chunk, memory.state(), table);
      for (int64_t signal = 0; signal < signals; ++signal) {
        for (int64_t parity = 0; parity < 2; ++parity)
          sum_degrees(table, range, parity, coefficients[signal], joining >= chunk,
                      memory.folded(signal, parity));
      }
    }
  }
  const int64_t polar = HWY_MIN(first_joined_tile(order, order.degrees), order.pairs);
  for (int64_t signal = 0; signal < signals; ++signal) {
    std::memset(terms[signal], 0, polar * 4 * sizeof(float));
    for (int64_t pair = polar; pair < order.pairs; pair += kLanes) {
      const int64_t lane = pair % kTilePairs;
      const TileScratch memory(scratch, signals, pair - lane);
      unfold_terms(order, pair, memory.folded(signal, 0) + lane, memory.folded(signal, 1) + lane,
                   terms[signal]);
    }
  }
}

// Analysis.

HWY_INLINE void fold_terms(const LegendreOrder& order, int64_t pair, const float* terms, float* even,
                           float* odd) {
  Floats v[4] = {Zero(kF32), Zero(kF32), Zero(kF32), Zero(kF32)};
  if (HWY_LIKELY(pair + kLanes <= order.pairs)) {
    LaneRows<const float>({terms + 4 * pair, 4}, kLanes).load(0, v);
  } else if (pair < order.pairs) {
    LaneRows<const float>({terms + 4 * pair, 4}, order.pairs - pair).load(0, v);
  }
  const Floats weight = load_pairs(order, order.latitudes, 2, pair);
  const Floats odd_weight = Mul(weight, load_pairs(order, order.latitudes, 0, pair));
  StoreU(Mul(weight, Add(v[0], v[2])), kF32, even);
  StoreU(Mul(weight, Add(v[1], v[3])), kF32, even + kTilePairs);
  StoreU(Mul(odd_weight, Sub(v[0], v[2])), kF32, odd);
  StoreU(Mul(odd_weight, Sub(v[1], v[3])), kF32, odd + kTilePairs);
}

// `sums` is [kChunkDegrees, 2, kLanes]. Its lanes are added up once, after the last tile.
HWY_INLINE void sum_pairs(const HarmonicTable& table, DegreeRange range, int64_t parity, const float* folded,
                          float* sums) {
  const TileRows terms = load_tile_rows(folded);
  for (int64_t j = range.begin - range.chunk + parity; j < range.end - range.chunk; j += 2) {
    float* sum = sums + 2 * j * kLanes;
    Floats re = Load(kF32, sum), im = Load(kF32, sum + kLanes);
    RONDO_UNROLL
    for (int v = 0; v < kPairVectors; ++v) {
      const Floats harmonic = load_once(table.rows[j] + v * kLanes);
      re = MulAdd(harmonic, terms.first[v], re);
      im = MulAdd(harmonic, terms.second[v], im);
    }
    Store(re, kF32, sum);
    Store(im, kF32, sum + kLanes);
  }
}

void analyse_order(const LegendreOrder& tables, int64_t signals, const float* const* terms,
                   float* const* spectra, float* scratch) {
  const LegendreOrder order = tables;  // No store can change a copy.
  const int64_t polar = first_joined_tile(order, order.degrees);
  for (int64_t signal = 0; signal < signals; ++signal) {
    for (int64_t tile = polar; tile < order.pairs; tile += kTilePairs) {
      const TileScratch memory(scratch, signals, tile);
      for (int64_t lane = 0; lane < kTilePairs; lane += kLanes)
        fold_terms(order, tile + lane, terms[signal], memory.folded(signal, 0) + lane,
                   memory.folded(signal, 1) + lane);
    }
  }
  HarmonicTable table;
  HWY_ALIGN float sums[LegendreOrder::kMostSignals][2 * kChunkDegrees * kLanes];
  for (int64_t chunk = 0; chunk < order.degrees; chunk += kChunkDegrees) {
    const int64_t end = HWY_MIN(chunk + kChunkDegrees, order.degrees);
    for (int64_t signal = 0; signal < signals; ++signal)
      std::memset(sums[signal], 0, round_up(end - chunk, 2) * 2 * kLanes * sizeof(float));
    for (int64_t tile = first_joined_tile(order, end); tile < order.pairs; tile += kTilePairs) {
      const TileScratch memory(scratch, signals, tile);
      const int64_t joining = tile_joining_degree(order, tile);
      const DegreeRange range = {chunk, HWY_MAX(chunk, joining), end};
      run_recurrence(order, tile, range, joining >= chunk, memory.state(), table);
      for (int64_t signal = 0; signal < signals; ++signal) {
        for (int64_t parity = 0; parity < 2; ++parity)
          sum_pairs(table, range, parity, memory.folded(signal, parity), sums[signal]);
      }
    }
    for (int64_t signal = 0; signal < signals; ++signal) {
      for (int64_t j = chunk; j < end; j += 2) {
        const float* sum = sums[signal] + 2 * (j - chunk) * kLanes;
        const FourFloats totals = sum4(Load(kF32, sum), Load(kF32, sum + kLanes),
                                       Load(kF32, sum + 2 * kLanes), Load(kF32, sum + 3 * kLanes));
        StoreU(Mul(totals, two_scales(order, j)), kFour, spectra[signal] + 2 * j);
      }
    }
  }
}

}  // namespace

const LegendreRoutines kLegendreRoutines = {synthesize_order, analyse_order};

RONDO_SIMD_END
