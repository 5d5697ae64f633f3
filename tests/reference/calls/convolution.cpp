#include "base/fail.h"
#include "reference/calls/calls.h"

namespace rondo::reference {

std::vector<Array> evaluate_convolution(const graph::Node&, const Operands&, const Target&) {
  fail("convolution: not built yet");
}

}  // namespace rondo::reference
