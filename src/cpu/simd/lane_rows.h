#pragma once

#include "cpu/simd/vectors.h"

RONDO_SIMD_BEGIN

// Each 128 bits of a vector, from four floats of every fourth row.
template <typename D>
HWY_INLINE hn::Vec<D> load_fourth_rows(D d, const float* const* rows, int64_t at) {
  if constexpr (MaxLanes(D()) == 4) {
    return LoadU(d, rows[0] + at);
  } else {
    const hn::Half<D> half;
    return Combine(d, load_fourth_rows(half, rows + MaxLanes(half), at), load_fourth_rows(half, rows, at));
  }
}

template <typename V>
HWY_INLINE void store_fourth_rows(V v, float* const* rows, int64_t at) {
  if constexpr (sizeof(V) == sizeof(FourFloats)) {
    StoreU(v, kFour, rows[0] + at);
  } else {
    const hn::Half<hn::DFromV<V>> half;
    store_fourth_rows(UpperHalf(half, v), rows + MaxLanes(half), at);
    store_fourth_rows(LowerHalf(half, v), rows, at);
  }
}

// A row of memory for each lane. Spare lanes repeat the last row, so if they were loaded that way, storing
// them changes nothing.
template <typename T>
class LaneRows {
 public:
  HWY_INLINE LaneRows(Strided<T> matrix, int64_t count) {
    for (int64_t lane = 0; lane < kLanes; ++lane)
      rows_[lane] = matrix.data + HWY_MIN(lane, count - 1) * matrix.row_stride;
  }

  HWY_INLINE T* operator[](int64_t lane) const { return rows_[lane]; }

  // Vector i is column `at` + i.
  HWY_INLINE void load(int64_t at, Floats (&v)[4]) const {
    RONDO_UNROLL
    for (int i = 0; i < 4; ++i) v[i] = load_fourth_rows(kF32, rows_ + i, at);
    transpose4(v[0], v[1], v[2], v[3]);
  }

  // Overwrites `v`.
  HWY_INLINE void store(int64_t at, Floats (&v)[4]) const {
    transpose4(v[0], v[1], v[2], v[3]);
    RONDO_UNROLL
    for (int i = 0; i < 4; ++i) store_fourth_rows(v[i], rows_ + i, at);
  }

 private:
  T* rows_[kLanes];
};

RONDO_SIMD_END
