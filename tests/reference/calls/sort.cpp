#include "base/fail.h"
#include "reference/calls/calls.h"

namespace rondo::reference {

std::vector<Array> evaluate_sort(const graph::Node&, const Operands&, const Target&) {
  fail("sort: not built yet");
}

}  // namespace rondo::reference
