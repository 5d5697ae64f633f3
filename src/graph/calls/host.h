#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "graph/call.h"

namespace rondo::graph {

// Work on the host in the middle of a plan, which the runtime does and no back end sees.
//
// (data, turn) gives (data after `transform`, turn), all Contiguous and not fused. A turn is one word of any
// value: calls that are chained through it run in that order, each exactly once.
struct HostCall : Call {
  std::function<void(std::span<std::byte>)> transform;
};

}  // namespace rondo::graph
