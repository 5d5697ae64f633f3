#include "base/fail.h"
#include "reference/calls/calls.h"

namespace rondo::reference {

std::vector<Array> evaluate_dense_attention(const graph::Node&, const Operands&, const Target&) {
  fail("dense_attention: not built yet");
}

}  // namespace rondo::reference
