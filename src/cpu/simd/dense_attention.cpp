#include "cpu/calls/attention_routines.h"
#include "cpu/simd/functions.h"
#include "graph/calls/attention.h"

RONDO_SIMD_BEGIN
namespace {

// The vector at `column` of one row of scores.
HWY_INLINE Floats load_scores(const ScoreStrip& strip, const float* products, int64_t row, int64_t column) {
  const int64_t at = row * kStrip + column;
  const Floats bias = strip.bias == nullptr ? Zero(kF32) : LoadU(kF32, strip.bias + at);
  const Floats scores = MulAdd(LoadU(kF32, products + at), splat(strip.scale), bias);
  const auto first_ahead = static_cast<int32_t>(row - column);
  if (first_ahead - (kLanes - 1) >= strip.lowest && first_ahead <= strip.highest) return scores;
  const Ints ahead = Sub(Set(kI32, first_ahead), Iota(kI32, 0));
  const auto hidden = Or(Lt(ahead, Set(kI32, strip.lowest)), Gt(ahead, Set(kI32, strip.highest)));
  return IfThenElse(RebindMask(kF32, hidden), splat(-kInfinity), scores);
}

HWY_INLINE auto dropped_lanes(const ScoreStrip& strip, int64_t row, int64_t column) {
  using namespace graph::dropout;
  const uint32_t key = strip.first_key + static_cast<uint32_t>(row);
  Words bits = Add(LoadU(kU32, strip.row_seeds + column), Set(kU32, key * kKeyStep));
  bits = Mul(Xor(bits, hn::ShiftRight<16>(bits)), Set(kU32, kFirstFactor));
  bits = Mul(Xor(bits, hn::ShiftRight<15>(bits)), Set(kU32, kSecondFactor));
  return RebindMask(kF32, Lt(bits, Set(kU32, strip.drop_below)));
}

void weigh_score_strip(const ScoreStrip& given, float* products, Softmax softmax, int64_t width) {
  const ScoreStrip strip = given;  // No store can change a copy, so it stays in registers.
  for (int64_t column = 0; column < kStrip; column += kLanes) {
    const Floats before = LoadU(kF32, softmax.largest + column);
    Floats peak = before;
    for (int64_t row = 0; row < strip.keys; ++row) {
      const Floats scores = load_scores(strip, products, row, column);
      StoreU(scores, kF32, products + row * kStrip + column);
      peak = Max(peak, scores);
    }
    Floats sum = Zero(kF32);
    for (int64_t row = 0; row < strip.keys; ++row) {
      float* at = products + row * kStrip + column;
      const Floats weights = softmax_exp(Sub(LoadU(kF32, at), peak));
      sum = Add(sum, weights);
      StoreU(
          strip.row_seeds == nullptr ? weights : IfThenZeroElse(dropped_lanes(strip, row, column), weights),
          kF32, at);
    }
    const Floats shrink = softmax_exp(Sub(before, peak));
    StoreU(peak, kF32, softmax.largest + column);
    StoreU(MulAdd(LoadU(kF32, softmax.total + column), shrink, sum), kF32, softmax.total + column);
    if (AllTrue(kF32, Eq(before, peak))) continue;
    for (int64_t row = 0; row < width; ++row) {
      float* at = softmax.output + row * kStrip + column;
      StoreU(Mul(LoadU(kF32, at), shrink), kF32, at);
    }
  }
}

void differentiate_score_strip(const ScoreStrip& given, QueryTerms terms, float* products, float* gradients) {
  const ScoreStrip strip = given;
  for (int64_t column = 0; column < kStrip; column += kLanes) {
    const Floats largest = LoadU(kF32, terms.largest + column);
    const Floats log_total = LoadU(kF32, terms.log_total + column);
    const Floats along_output = LoadU(kF32, terms.along_output + column);
    for (int64_t row = 0; row < strip.keys; ++row) {
      const int64_t at = row * kStrip + column;
      const Floats weights =
          softmax_exp(Sub(Sub(load_scores(strip, products, row, column), largest), log_total));
      const Floats kept = strip.row_seeds == nullptr
                              ? splat(1)
                              : IfThenZeroElse(dropped_lanes(strip, row, column), splat(strip.kept_factor));
      const Floats excess = MulSub(LoadU(kF32, gradients + at), kept, along_output);
      StoreU(Mul(weights, kept), kF32, products + at);
      StoreU(Mul(Mul(weights, splat(strip.scale)), excess), kF32, gradients + at);
    }
  }
}

}  // namespace

const DenseAttentionRoutines kDenseAttentionRoutines = {weigh_score_strip, differentiate_score_strip};

RONDO_SIMD_END
