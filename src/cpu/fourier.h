#pragma once

#include <cstdint>
#include <vector>

#include "cpu/routines.h"

// Fourier transforms of a batch: Routines::lanes signals, one in each lane. Term j of a batch is a vector of
// real parts and then one of imaginary parts, so a butterfly needs no shuffles. A transform works in place.
// It takes its input in a scrambled order, which costs nothing where the batch is filled, and gives its
// result in order.
namespace rondo::cpu {

struct FourierPlan {
  // The twiddles are those of graph::fft_radices.
  FourierPlan(int64_t length, const float* twiddles);

  int64_t length;
  std::vector<int> radices;
  const float* twiddles;
  std::vector<int32_t> places;  // Where the input's term j goes. Term `length` of a real spectrum stays last.
};

// A table [terms, width] of complex numbers, of which each lane has a column.
struct FourierFactors {
  const float* table = nullptr;
  int64_t width = 1;
  int32_t columns[kMaxLanes] = {};
};

struct FourierRoutines {
  // These move `terms` terms of the first `signals` lanes. In memory a signal is a row of pairs, or else a
  // column.
  void (*load_rows)(Strided<const float> from, int64_t signals, int64_t terms, const int32_t* places,
                    float* batch);
  void (*load_columns)(Strided<const float> from, int64_t signals, int64_t terms, const int32_t* places,
                       float* batch);
  void (*store_rows)(const float* batch, int64_t signals, int64_t terms, float scale, Strided<float> to);
  void (*store_columns)(const float* batch, int64_t signals, int64_t terms, float scale, Strided<float> to);

  // None of these scales. A real signal is `length` pairs, and its spectrum has one term more.
  void (*transform)(const FourierPlan& plan, bool inverse, float* batch);
  void (*real_transform)(const FourierPlan& plan, bool inverse, float* batch);

  // `places` is null for a batch that is in order.
  void (*multiply)(const FourierFactors& factors, int64_t terms, const int32_t* places, float* batch);
};

}  // namespace rondo::cpu
