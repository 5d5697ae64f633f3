#include "base/fail.h"
#include "reference/calls/calls.h"

namespace rondo::reference {

std::vector<Array> evaluate_user_kernel(const graph::Node&, const Operands&, const Target&) {
  fail("user_kernel: not built yet");
}

}  // namespace rondo::reference
