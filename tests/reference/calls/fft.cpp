#include "base/fail.h"
#include "reference/calls/calls.h"

namespace rondo::reference {

std::vector<Array> evaluate_fft(const graph::Node&, const Operands&, const Target&) {
  fail("fft: not built yet");
}

}  // namespace rondo::reference
