#include "base/fail.h"
#include "reference/calls/calls.h"

namespace rondo::reference {

std::vector<Array> evaluate_scatter_add(const graph::Node&, const Operands&, const Target&) {
  fail("scatter_add: not built yet");
}

}  // namespace rondo::reference
