#include "cpu/fourier.h"

#include <cstring>

#include "cpu/simd/lane_rows.h"
#include "cpu/simd/vectors.h"

RONDO_SIMD_BEGIN
namespace {

constexpr int64_t kTermFloats = 2 * kLanes;

struct LaneTerm {
  Floats re, im;
};

HWY_INLINE LaneTerm plus(LaneTerm a, LaneTerm b) { return {Add(a.re, b.re), Add(a.im, b.im)}; }
HWY_INLINE LaneTerm minus(LaneTerm a, LaneTerm b) { return {Sub(a.re, b.re), Sub(a.im, b.im)}; }
HWY_INLINE LaneTerm plus_i_times(LaneTerm a, LaneTerm b) { return {Sub(a.re, b.im), Add(a.im, b.re)}; }
HWY_INLINE LaneTerm minus_i_times(LaneTerm a, LaneTerm b) { return {Add(a.re, b.im), Sub(a.im, b.re)}; }
HWY_INLINE LaneTerm plus_scaled(LaneTerm a, float factor, LaneTerm b) {
  return {MulAdd(splat(factor), b.re, a.re), MulAdd(splat(factor), b.im, a.im)};
}
HWY_INLINE LaneTerm complex_product(LaneTerm a, LaneTerm b) {
  return {NegMulAdd(a.im, b.im, Mul(a.re, b.re)), MulAdd(a.im, b.re, Mul(a.re, b.im))};
}
HWY_INLINE LaneTerm splat_pair(const float* pair) { return {splat(pair[0]), splat(pair[1])}; }

// The terms of a batch. With the parts exchanged, a forward transform is an inverse one.
struct Terms {
  float* re;
  float* im;

  HWY_INLINE Terms from(int64_t j) const { return {re + j * kTermFloats, im + j * kTermFloats}; }
  HWY_INLINE LaneTerm get(int64_t j) const {
    return {LoadU(kF32, re + j * kTermFloats), LoadU(kF32, im + j * kTermFloats)};
  }
  HWY_INLINE void set(int64_t j, LaneTerm term) const {
    StoreU(term.re, kF32, re + j * kTermFloats);
    StoreU(term.im, kF32, im + j * kTermFloats);
  }
};

HWY_INLINE Terms terms_of(float* batch) { return {batch, batch + kLanes}; }

// Butterflies.

HWY_INLINE void butterfly4(LaneTerm& a, LaneTerm& b, LaneTerm& c, LaneTerm& d) {
  const LaneTerm even_sum = plus(a, c), even_difference = minus(a, c);
  const LaneTerm odd_sum = plus(b, d), odd_difference = minus(b, d);
  a = plus(even_sum, odd_sum);
  b = minus_i_times(even_difference, odd_difference);
  c = minus(even_sum, odd_sum);
  d = plus_i_times(even_difference, odd_difference);
}

HWY_INLINE void butterfly8(LaneTerm (&v)[8]) {
  constexpr float kRootHalf = 0.70710678118654752F;
  LaneTerm even[4] = {v[0], v[2], v[4], v[6]};
  LaneTerm odd[4] = {v[1], v[3], v[5], v[7]};
  butterfly4(even[0], even[1], even[2], even[3]);
  butterfly4(odd[0], odd[1], odd[2], odd[3]);
  const LaneTerm first = minus_i_times(odd[1], odd[1]), third = plus_i_times(odd[3], odd[3]);
  v[0] = plus(even[0], odd[0]);
  v[4] = minus(even[0], odd[0]);
  v[1] = plus_scaled(even[1], kRootHalf, first);
  v[5] = plus_scaled(even[1], -kRootHalf, first);
  v[2] = minus_i_times(even[2], odd[2]);
  v[6] = plus_i_times(even[2], odd[2]);
  v[3] = plus_scaled(even[3], -kRootHalf, third);
  v[7] = plus_scaled(even[3], kRootHalf, third);
}

// The cosine and sine of 2 pi k / radix, for radices 3, 5 and 7, and k from 1 to half of each.
constexpr float kPrimeRoots[3][3][2] = {
    {{-0.5F, 0.86602540378443865F}},
    {{0.30901699437494742F, 0.95105651629515357F}, {-0.80901699437494742F, 0.58778525229247313F}},
    {{0.62348980185873353F, 0.78183148246802981F},
     {-0.22252093395631440F, 0.97492791218182361F},
     {-0.90096886790241913F, 0.43388373911755812F}}};

// Outputs k and radix - k share their sums of cosines and of sines.
template <int kRadix>
HWY_INLINE void prime_butterfly(LaneTerm (&v)[kRadix]) {
  constexpr int kHalf = kRadix / 2;
  const LaneTerm first = v[0];
  LaneTerm sums[kHalf], differences[kHalf];
  RONDO_UNROLL
  for (int j = 1; j <= kHalf; ++j) {
    sums[j - 1] = plus(v[j], v[kRadix - j]);
    differences[j - 1] = minus(v[j], v[kRadix - j]);
    v[0] = plus(v[0], sums[j - 1]);
  }
  RONDO_UNROLL
  for (int k = 1; k <= kHalf; ++k) {
    LaneTerm cosines = first, sines = {Zero(kF32), Zero(kF32)};
    RONDO_UNROLL
    for (int j = 1; j <= kHalf; ++j) {
      const int power = j * k % kRadix;
      const float* root = kPrimeRoots[kHalf - 1][HWY_MIN(power, kRadix - power) - 1];
      cosines = plus_scaled(cosines, root[0], sums[j - 1]);
      sines = plus_scaled(sines, power <= kHalf ? root[1] : -root[1], differences[j - 1]);
    }
    v[k] = minus_i_times(cosines, sines);
    v[kRadix - k] = plus_i_times(cosines, sines);
  }
}

template <int kRadix>
HWY_INLINE void butterfly(LaneTerm (&v)[kRadix]) {
  if constexpr (kRadix == 2) {
    const LaneTerm sum = plus(v[0], v[1]);
    v[1] = minus(v[0], v[1]);
    v[0] = sum;
  } else if constexpr (kRadix == 4) {
    butterfly4(v[0], v[1], v[2], v[3]);
  } else if constexpr (kRadix == 8) {
    butterfly8(v);
  } else {
    prime_butterfly(v);
  }
}

// Stages.

template <int kRadix, bool kTwiddled>
HWY_INLINE void join_terms(Terms terms, int64_t done, const float* twiddles) {
  LaneTerm v[kRadix];
  RONDO_UNROLL
  for (int r = 0; r < kRadix; ++r) {
    v[r] = terms.get(r * done);
    if (kTwiddled && r > 0) v[r] = complex_product(v[r], splat_pair(twiddles + 2 * r * done));
  }
  butterfly(v);
  RONDO_UNROLL
  for (int r = 0; r < kRadix; ++r) terms.set(r * done, v[r]);
}

// Among `count` terms, joins each kRadix transforms of length `done`.
template <int kRadix>
void fourier_stage(Terms terms, int64_t count, int64_t done, const float* twiddles) {
  if (done == 1) {
    for (int64_t first = 0; first < count; first += kRadix)
      join_terms<kRadix, false>(terms.from(first), 1, twiddles);
    return;
  }
  for (int64_t first = 0; first < count; first += kRadix * done) {
    join_terms<kRadix, false>(terms.from(first), done, twiddles);
    for (int64_t k = 1; k < done; ++k)
      join_terms<kRadix, true>(terms.from(first + k), done, twiddles + 2 * k);
  }
}

constexpr decltype(&fourier_stage<2>) kFourierStages[] = {
    nullptr,          nullptr, fourier_stage<2>, fourier_stage<3>, fourier_stage<4>,
    fourier_stage<5>, nullptr, fourier_stage<7>, fourier_stage<8>};

// Runs the first `stages` stages. It goes depth first until the terms fit in the first-level cache.
void run_stages(const FourierPlan& plan, Terms terms, int64_t count, size_t stages) {
  constexpr int64_t kCachedTerms = 16384 / (kTermFloats * sizeof(float));
  if (count > kCachedTerms) {
    const int radix = plan.radices[stages - 1];
    const int64_t done = count / radix;
    for (int r = 0; r < radix; ++r) run_stages(plan, terms.from(r * done), done, stages - 1);
    kFourierStages[radix](terms, count, done, plan.twiddles);
    return;
  }
  int64_t done = 1;
  for (size_t stage = 0; stage < stages; done *= plan.radices[stage++])
    kFourierStages[plan.radices[stage]](terms, count, done, plan.twiddles);
}

void transform_batch(const FourierPlan& plan, bool inverse, float* batch) {
  run_stages(plan, inverse ? Terms{batch + kLanes, batch} : terms_of(batch), plan.length,
             plan.radices.size());
}

// Between the spectrum of a real signal and that of its pairs, times two. Terms k and length - k give each
// other.
template <bool kInverse>
HWY_INLINE void retangle(const FourierPlan& plan, Terms terms) {
  const int32_t* places = plan.places.data();
  const Floats factor = splat(kInverse ? 1.0F : 0.5F);
  for (int64_t k = 0, mirror = plan.length; k <= mirror; ++k, --mirror) {
    const int64_t low = kInverse ? places[k] : k, high = kInverse ? places[mirror] : mirror;
    const LaneTerm a = terms.get(low), b = terms.get(high);
    const float* twiddle = plan.twiddles + 2 * (plan.length + k);
    const LaneTerm even = {Mul(factor, Add(a.re, b.re)), Mul(factor, Sub(a.im, b.im))};
    const LaneTerm odd = complex_product(
        {Sub(a.re, b.re), Add(a.im, b.im)},
        {Mul(factor, splat(twiddle[1])), Mul(factor, splat(kInverse ? twiddle[0] : -twiddle[0]))});
    terms.set(high, {Sub(even.re, odd.re), Sub(odd.im, even.im)});
    terms.set(low, plus(even, odd));
  }
}

void transform_real_batch(const FourierPlan& plan, bool inverse, float* batch) {
  const Terms terms = terms_of(batch);
  if (inverse) {
    for (const int64_t k : {int64_t{0}, plan.length}) terms.set(k, {terms.get(k).re, Zero(kF32)});
    retangle<true>(plan, terms);
    transform_batch(plan, true, batch);
  } else {
    transform_batch(plan, false, batch);
    terms.set(plan.length, terms.get(0));
    retangle<false>(plan, terms);
  }
}

void multiply_batch(const FourierFactors& factors, int64_t count, const int32_t* places, float* batch) {
  const Terms terms = terms_of(batch);
  const int32_t first = factors.columns[0];
  const Ints columns = LoadU(kI32, factors.columns);
  const bool shared = AllTrue(kI32, Eq(columns, Set(kI32, first)));
  const bool neighbours = AllTrue(kI32, Eq(columns, Iota(kI32, first)));
  const float* row = factors.table;
  for (int64_t j = 0; j < count; ++j, row += 2 * factors.width) {
    LaneTerm factor = splat_pair(row + 2 * first);
    if (neighbours) {
      LoadInterleaved2(kF32, row + 2 * first, factor.re, factor.im);
    } else if (!shared) {
      factor = {GatherIndex(kF32, row, Add(columns, columns)),
                GatherIndex(kF32, row + 1, Add(columns, columns))};
    }
    const int64_t place = places == nullptr ? j : places[j];
    terms.set(place, complex_product(terms.get(place), factor));
  }
}

// Filling and emptying a batch.

void load_signal_rows(Strided<const float> from, int64_t signals, int64_t count, const int32_t* places,
                      float* batch) {
  const Terms terms = terms_of(batch);
  const LaneRows<const float> rows(from, signals);
  int64_t j = 0;
  for (; j + 2 <= count; j += 2) {
    Floats v[4];
    rows.load(2 * j, v);
    terms.set(places[j], {v[0], v[1]});
    terms.set(places[j + 1], {v[2], v[3]});
  }
  for (int64_t lane = 0; j < count && lane < kLanes; ++lane) {
    terms.from(places[j]).re[lane] = rows[lane][2 * j];
    terms.from(places[j]).im[lane] = rows[lane][2 * j + 1];
  }
}

void store_signal_rows(const float* batch, int64_t signals, int64_t count, float scale, Strided<float> to) {
  const LaneRows<float> rows(to, signals);
  int64_t j = 0;
  for (; j + 2 <= count; j += 2, batch += 2 * kTermFloats) {
    Floats v[4];
    RONDO_UNROLL
    for (int i = 0; i < 4; ++i) v[i] = Mul(LoadU(kF32, batch + i * kLanes), splat(scale));
    rows.store(2 * j, v);
  }
  for (int64_t lane = 0; j < count && lane < signals; ++lane) {
    rows[lane][2 * j] = batch[lane] * scale;
    rows[lane][2 * j + 1] = batch[kLanes + lane] * scale;
  }
}

void load_signal_columns(Strided<const float> from, int64_t signals, int64_t count, const int32_t* places,
                         float* batch) {
  float partial[kTermFloats] = {};
  for (int64_t j = 0; j < count; ++j) {
    const float* pairs = from.data + j * from.row_stride;
    if (signals < kLanes)
      pairs = static_cast<const float*>(std::memcpy(partial, pairs, signals * 2 * sizeof(float)));
    LaneTerm term;
    LoadInterleaved2(kF32, pairs, term.re, term.im);
    terms_of(batch).set(places[j], term);
  }
}

void store_signal_columns(const float* batch, int64_t signals, int64_t count, float scale,
                          Strided<float> to) {
  float partial[kTermFloats];
  for (int64_t j = 0; j < count; ++j, batch += kTermFloats) {
    float* pairs = to.data + j * to.row_stride;
    StoreInterleaved2(Mul(LoadU(kF32, batch), splat(scale)), Mul(LoadU(kF32, batch + kLanes), splat(scale)),
                      kF32, signals < kLanes ? partial : pairs);
    if (signals < kLanes) std::memcpy(pairs, partial, signals * 2 * sizeof(float));
  }
}

}  // namespace

const FourierRoutines kFourierRoutines = {load_signal_rows,     load_signal_columns, store_signal_rows,
                                          store_signal_columns, transform_batch,     transform_real_batch,
                                          multiply_batch};

RONDO_SIMD_END
