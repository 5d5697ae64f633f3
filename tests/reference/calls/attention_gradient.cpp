#include "base/fail.h"
#include "reference/calls/calls.h"

namespace rondo::reference {

std::vector<Array> evaluate_attention_gradient(const graph::Node&, const Operands&, const Target&) {
  fail("attention_gradient: not built yet");
}

}  // namespace rondo::reference
