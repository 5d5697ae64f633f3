#pragma once

#include <cstdint>

#include "base/arithmetic.h"
#include "cpu/routines.h"

// The inner loops of graph/calls/sphere.h. Each lane of a vector holds one pair of latitudes.
namespace rondo::cpu {

// One order's part of the tables of a graph::Legendre.
struct LegendreOrder {
  // So many signals share a run of the recurrence. The sums of more would not fit in the first-level cache.
  static constexpr int64_t kMostSignals = 4;
  // The recurrence runs on this many vectors together, which hides the latency of its steps.
  static constexpr int64_t kTileVectors = 4;

  // The recurrence keeps two values for each pair, and each signal has four.
  static int64_t scratch_floats(int64_t pairs) {
    return (2 + 4 * kMostSignals) * round_up(pairs, kTileVectors * kMaxLanes);
  }

  int64_t pairs;
  int64_t degrees;
  const float* latitudes;
  const float* factors;
  const float* scales;
  const float* seeds;
};

struct LegendreRoutines {
  // Each signal has a spectrum [degrees, 2] and Fourier terms [pairs, 4]. An analysis may write two floats
  // past a spectrum.
  using Transform = void (*)(const LegendreOrder& order, int64_t signals, const float* const* from,
                             float* const* to, float* scratch);

  Transform synthesize;
  Transform analyse;
};

// A pair of rings is one complex signal in a batch of cpu/fourier.h: the north plus i times the south. These
// move the first `pairs` lanes.
struct RingRoutines {
  // The rows in memory are `count` orders from `order` on, each [pairs, 4]. Order m makes the batch's terms m
  // and nphi - m.
  void (*load_terms)(Strided<const float> from, int64_t pairs, int64_t order, int64_t count, int64_t nphi,
                     const int32_t* places, float* batch);
  void (*store_terms)(const float* batch, int64_t pairs, int64_t order, int64_t count, int64_t nphi,
                      Strided<float> to);
  // The rows in memory are rings of one hemisphere, and `part` is the batch's first real or imaginary vector.
  // `count` is a multiple of 4.
  void (*load_points)(Strided<const float> from, int64_t pairs, int64_t count, const int32_t* places,
                      float* part);
  void (*store_points)(const float* part, int64_t pairs, int64_t count, Strided<float> to);
};

}  // namespace rondo::cpu
