#pragma once

#include "graph/call.h"

namespace rondo::graph {

// Whether two calls compute the same from the same inputs. True is certain.
bool same_call(const Call& a, const Call& b);

}  // namespace rondo::graph
