#pragma once

#include <cstdint>

#include "rondo/sphere.h"

namespace rondo::sphere {

// A grid's constants. Those with e(l) use `coupling` of legendre_tables.h.
enum class Table : uint8_t {
  // As graph::Legendre has them. An analysis weighs a ring by its Gauss weight times 2 pi / nphi.
  WeightedLatitudes,
  PlainLatitudes,
  Steps,
  Seeds,

  Lam,             // [nlm, 1]: l (l + 1).
  Orders,          // [nlm, 2]: -m and m.
  FromBelow,       // [nlm, 1]: (l - 1) e(l).
  FromAbove,       // [nlm, 1]: -(l + 2) e(l + 1), and zero at lmax.
  InverseSines,    // [nlat, 1]
  AreaOfEachPoint  // [nlat, 1]: as a share of the sphere's.
};

struct GridAccess {
  // Made on first use, outside any trace.
  static Tensor table(const Grid& grid, Table which, const Device& device);
};

}  // namespace rondo::sphere
