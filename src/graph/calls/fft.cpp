#include "graph/calls/fft.h"

#include <algorithm>
#include <bit>
#include <functional>

namespace rondo::graph {

std::vector<int> fft_radices(int64_t length) {
  std::vector<int> radices;
  // Two stages of 4 do better than one of 8 and one of 2.
  for (int twos = std::countr_zero(static_cast<uint64_t>(length)); twos > 0;) {
    const int taken = twos == 4 ? 2 : std::min(twos, 3);
    radices.push_back(1 << taken);
    twos -= taken;
  }
  for (const int prime : {3, 5, 7}) {
    for (; length % prime == 0; length /= prime) radices.push_back(prime);
  }
  std::ranges::sort(radices, std::greater());
  return radices;
}

}  // namespace rondo::graph
