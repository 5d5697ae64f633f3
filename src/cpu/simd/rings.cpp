#include "cpu/calls/sphere_routines.h"
#include "cpu/simd/lane_rows.h"
#include "cpu/simd/vectors.h"

RONDO_SIMD_BEGIN
namespace {

constexpr int64_t kRingTermFloats = 2 * kLanes;

// Neighbouring orders lie too far apart for the processor to fetch them by itself.
HWY_INLINE void prefetch_later_order(const float* terms, int64_t stride) {
  constexpr int64_t kOrdersAhead = 12;
  prefetch(terms + kOrdersAhead * stride, 4 * kLanes * sizeof(float));
}

HWY_INLINE Floats halved(const float* values) { return Mul(splat(0.5F), LoadU(kF32, values)); }

HWY_INLINE void set_ring_term(Floats re, Floats im, float* term) {
  StoreU(re, kF32, term);
  StoreU(im, kF32, term + kLanes);
}

void load_ring_terms(Strided<const float> from, int64_t pairs, int64_t order, int64_t count, int64_t nphi,
                     const int32_t* places, float* batch) {
  const LaneRows<const float> rows({from.data, 4}, pairs);
  for (int64_t m = order, at = 0; m < order + count; ++m, at += from.row_stride) {
    prefetch_later_order(from.data + at, from.row_stride);
    Floats v[4];
    rows.load(at, v);
    if (m == 0) {
      set_ring_term(v[0], v[2], batch);
    } else {
      set_ring_term(Sub(v[0], v[3]), Add(v[2], v[1]), batch + places[m] * kRingTermFloats);
      set_ring_term(Add(v[0], v[3]), Sub(v[2], v[1]), batch + places[nphi - m] * kRingTermFloats);
    }
  }
}

void store_ring_terms(const float* batch, int64_t pairs, int64_t order, int64_t count, int64_t nphi,
                      Strided<float> to) {
  const LaneRows<float> rows({to.data, 4}, pairs);
  for (int64_t m = order, at = 0; m < order + count; ++m, at += to.row_stride) {
    prefetch_later_order(to.data + at, to.row_stride);
    const int64_t mirror = m == 0 ? 0 : nphi - m;
    const Floats re = halved(batch + m * kRingTermFloats), im = halved(batch + m * kRingTermFloats + kLanes);
    const Floats mirror_re = halved(batch + mirror * kRingTermFloats),
                 mirror_im = halved(batch + mirror * kRingTermFloats + kLanes);
    Floats v[4] = {Add(re, mirror_re), Sub(im, mirror_im), Add(im, mirror_im), Sub(mirror_re, re)};
    rows.store(at, v);
  }
}

void load_ring_points(Strided<const float> from, int64_t pairs, int64_t count, const int32_t* places,
                      float* part) {
  const LaneRows<const float> rows(from, pairs);
  for (int64_t j = 0; j < count; j += 4) {
    Floats v[4];
    rows.load(j, v);
    RONDO_UNROLL
    for (int i = 0; i < 4; ++i) StoreU(v[i], kF32, part + places[j + i] * kRingTermFloats);
  }
}

void store_ring_points(const float* part, int64_t pairs, int64_t count, Strided<float> to) {
  const LaneRows<float> rows(to, pairs);
  for (int64_t j = 0; j < count; j += 4) {
    Floats v[4];
    RONDO_UNROLL
    for (int i = 0; i < 4; ++i) v[i] = LoadU(kF32, part + (j + i) * kRingTermFloats);
    rows.store(j, v);
  }
}

}  // namespace

const RingRoutines kRingRoutines = {load_ring_terms, store_ring_terms, load_ring_points, store_ring_points};

RONDO_SIMD_END
