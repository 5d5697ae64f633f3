#include "cpu/simd/functions.h"

RONDO_SIMD_BEGIN
namespace {

// A head's width is a multiple of 8, which the widest vectors need not divide.
constexpr hn::CappedTag<float, 8> kHead;
constexpr int64_t kHeadLanes = HWY_MIN(kLanes, 8);
using HeadFloats = hn::Vec<decltype(kHead)>;

constexpr int64_t kBlock = CacheBlock::kSize;

// scores [kQueries, kBlock], four positions at a time. Past the block's end they repeat its last.
template <int kQueries>
HWY_INLINE void score(const CacheBlock& block, const float* queries, float* scores) {
  const int64_t width = block.width;
  for (int64_t first = 0; first < block.count; first += 4) {
    const uint16_t* keys[4];
    HeadFloats sums[kQueries][4];
    RONDO_UNROLL
    for (int i = 0; i < 4; ++i) {
      keys[i] = block.keys + HWY_MIN(first + i, block.count - 1) * block.stride;
      RONDO_UNROLL
      for (int q = 0; q < kQueries; ++q) sums[q][i] = Zero(kHead);
    }
    for (int64_t k = 0; k < width; k += kHeadLanes) {
      __builtin_prefetch(block.keys + block.ahead + first * width + 4 * k);
      RONDO_UNROLL
      for (int i = 0; i < 4; ++i) {
        const HeadFloats key = load_f16(kHead, keys[i] + k);
        RONDO_UNROLL
        for (int q = 0; q < kQueries; ++q)
          sums[q][i] = MulAdd(key, LoadU(kHead, queries + q * width + k), sums[q][i]);
      }
    }
    RONDO_UNROLL
    for (int q = 0; q < kQueries; ++q) {
      StoreU(sum4(sums[q][0], sums[q][1], sums[q][2], sums[q][3]), kFour, scores + q * kBlock + first);
    }
  }
}

// Turns one query's scores into weights. Returns the factor by which its earlier weights shrink.
float weigh_row(float* scores, int64_t count, float& largest, float& total) {
  for (int64_t i = count; i % kLanes != 0; ++i) scores[i] = -kInfinity;
  Floats peak = splat(largest);
  for (int64_t i = 0; i < count; i += kLanes) peak = Max(peak, LoadU(kF32, scores + i));
  peak = MaxOfLanes(kF32, peak);
  Floats sum = Zero(kF32);
  for (int64_t i = 0; i < count; i += kLanes) {
    const Floats weight = softmax_exp(Sub(LoadU(kF32, scores + i), peak));
    StoreU(weight, kF32, scores + i);
    sum = Add(sum, weight);
  }
  const float shrink = GetLane(softmax_exp(Sub(splat(largest), peak)));
  largest = GetLane(peak);
  total = total * shrink + GetLane(SumOfLanes(kF32, sum));
  return shrink;
}

// Updates kVectors vectors of each output, from `column` on.
template <int kQueries, int kVectors>
HWY_INLINE void mix(const CacheBlock& block, int64_t column, const float* weights, const float* shrink,
                    float* output) {
  HeadFloats sums[kQueries][kVectors];
  RONDO_UNROLL
  for (int i = 0; i < kQueries * kVectors; ++i) sums[i / kVectors][i % kVectors] = Zero(kHead);
  const uint16_t* ahead = block.values + block.ahead + column * block.count;
  for (int64_t position = 0; position < block.count; ++position) {
    __builtin_prefetch(ahead + position * kVectors * kHeadLanes);
    RONDO_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const HeadFloats value =
          load_f16(kHead, block.values + position * block.stride + column + i * kHeadLanes);
      RONDO_UNROLL
      for (int q = 0; q < kQueries; ++q)
        sums[q][i] = MulAdd(value, Set(kHead, weights[q * kBlock + position]), sums[q][i]);
    }
  }
  RONDO_UNROLL
  for (int q = 0; q < kQueries; ++q) {
    RONDO_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      float* to = output + q * block.width + column + i * kHeadLanes;
      StoreU(MulAdd(LoadU(kHead, to), Set(kHead, shrink[q]), sums[q][i]), kHead, to);
    }
  }
}

template <int kQueries>
void attend_together(const CacheBlock& block, const float* queries, Softmax softmax) {
  HWY_ALIGN float weights[kQueries * kBlock];
  float shrink[kQueries];
  score<kQueries>(block, queries, weights);
  for (int q = 0; q < kQueries; ++q) {
    shrink[q] = weigh_row(weights + q * kBlock, block.count, softmax.largest[q], softmax.total[q]);
  }
  int64_t column = 0;
  for (; column + 4 * kHeadLanes <= block.width; column += 4 * kHeadLanes) {
    mix<kQueries, 4>(block, column, weights, shrink, softmax.output);
  }
  for (; column < block.width; column += kHeadLanes)
    mix<kQueries, 1>(block, column, weights, shrink, softmax.output);
}

void attend_rows(const CacheBlock& block, const float* queries, int64_t count, Softmax softmax) {
  for (int64_t q = 0; q < count;) {
    // Three queries fill 16 registers. Four are better split evenly.
    const int64_t together = count - q == 4 ? 2 : HWY_MIN(count - q, 3);
    const auto attend = together == 3   ? attend_together<3>
                        : together == 2 ? attend_together<2>
                                        : attend_together<1>;
    attend(block, queries + q * block.width,
           {softmax.largest + q, softmax.total + q, softmax.output + q * block.width});
    q += together;
  }
}

void widen_rows(const CacheBlock& block, const uint16_t* from, float* to) {
  const int64_t width = block.width;
  for (int64_t row = 0; row < block.count; ++row, from += block.stride, to += width) {
    for (int64_t i = 0; i < width; i += kHeadLanes) StoreU(load_f16(kHead, from + i), kHead, to + i);
  }
}

// Hides from each lane of a strip of scores the rows before its `first`.
HWY_INLINE void hide_rows_before(float* scores, int64_t count, Ints first) {
  const int64_t end = HWY_MIN(GetLane(MaxOfLanes(kI32, first)), count);
  for (int64_t row = 0; row < end; ++row) {
    const auto hidden = RebindMask(kF32, Gt(first, Set(kI32, static_cast<int32_t>(row))));
    StoreU(IfThenElse(hidden, splat(-kInfinity), LoadU(kF32, scores + row * kStrip)), kF32,
           scores + row * kStrip);
  }
}

// Turns one vector of each row of a strip of scores into weights, and shrinks the outputs to match. Each lane
// sees the rows up to its `last`.
HWY_INLINE void weigh_columns(float* scores, int64_t count, Ints last, int64_t width, Softmax softmax) {
  for (int64_t row = HWY_MAX(GetLane(MinOfLanes(kI32, last)) + 1, 0); row < count; ++row) {
    const auto hidden = RebindMask(kF32, Gt(Set(kI32, static_cast<int32_t>(row)), last));
    StoreU(IfThenElse(hidden, splat(-kInfinity), LoadU(kF32, scores + row * kStrip)), kF32,
           scores + row * kStrip);
  }
  const Floats before = LoadU(kF32, softmax.largest);
  Floats peak = before;
  for (int64_t row = 0; row < count; ++row) peak = Max(peak, LoadU(kF32, scores + row * kStrip));
  Floats sum = Zero(kF32);
  for (int64_t row = 0; row < count; ++row) {
    const Floats weight = softmax_exp(Sub(LoadU(kF32, scores + row * kStrip), peak));
    StoreU(weight, kF32, scores + row * kStrip);
    sum = Add(sum, weight);
  }
  const Floats shrink = softmax_exp(Sub(before, peak));
  StoreU(peak, kF32, softmax.largest);
  StoreU(MulAdd(LoadU(kF32, softmax.total), shrink, sum), kF32, softmax.total);
  if (AllTrue(kF32, Eq(before, peak))) return;
  for (float* output = softmax.output; output != softmax.output + width * kStrip; output += kStrip) {
    StoreU(Mul(LoadU(kF32, output), shrink), kF32, output);
  }
}

// With one query to each lane, nothing is summed across lanes, and a query's result does not depend on its
// neighbours: the positions that only they see add zeros.
void attend_strips(const CacheBlock& block, const float* queries, const int32_t* positions, int64_t count,
                   Softmax softmax, float* scratch) {
  const int64_t width = block.width;
  float* keys = scratch;
  float* values = scratch + kBlock * width;
  widen_rows(block, block.keys, keys);
  widen_rows(block, block.values, values);
  HWY_ALIGN float scores[kBlock * kStrip];
  const Ints origin = Set(kI32, static_cast<int32_t>(block.first_position));
  for (int64_t first = 0; first < count; first += kStrip) {
    const Ints furthest = Max(LoadU(kI32, positions + first), LoadU(kI32, positions + first + kLanes));
    const int64_t seen = HWY_MIN(GetLane(MaxOfLanes(kI32, furthest)) - block.first_position + 1, block.count);
    if (seen <= 0) continue;
    float* output = softmax.output + first * width;
    kDenseRoutines.multiply({keys, width, 1}, seen, width, queries + first * width, scores, kStrip, false);
    for (int64_t i = 0; i < kStrip; i += kLanes) {
      const Ints last = Sub(LoadU(kI32, positions + first + i), origin);
      if (block.window > 0) {
        const Ints reach = Set(kI32, static_cast<int32_t>(block.window - 1));
        hide_rows_before(scores + i, seen, Sub(Max(last, reach), reach));
      }
      weigh_columns(scores + i, seen, last, width,
                    {softmax.largest + first + i, softmax.total + first + i, output + i});
    }
    kDenseRoutines.multiply({values, 1, width}, width, seen, scores, output, kStrip, true);
  }
}

}  // namespace

const AttentionRoutines kAttentionRoutines = {attend_rows, attend_strips};

RONDO_SIMD_END
