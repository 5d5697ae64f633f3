#include "cpu/fourier.h"

#include "graph/calls/fft.h"

namespace rondo::cpu {

// The last stage joins the transforms of the terms that are 0, 1, ... modulo its radix, which lie one after
// another.
FourierPlan::FourierPlan(int64_t terms, const float* table)
    : length(terms), radices(graph::fft_radices(terms)), twiddles(table), places{0} {
  for (const int radix : radices) {
    const auto done = static_cast<int32_t>(places.size());
    std::vector<int32_t> joined;
    joined.reserve(places.size() * radix + 1);
    for (const int32_t place : places) {
      for (int r = 0; r < radix; ++r) joined.push_back(r * done + place);
    }
    places = std::move(joined);
  }
  places.push_back(static_cast<int32_t>(length));
}

}  // namespace rondo::cpu
