#include "base/fail.h"
#include "reference/calls/calls.h"

namespace rondo::reference {

std::vector<Array> evaluate_linear_scan(const graph::Node&, const Operands&, const Target&) {
  fail("linear_scan: not built yet");
}

}  // namespace rondo::reference
