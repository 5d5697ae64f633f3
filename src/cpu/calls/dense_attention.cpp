#include "base/fail.h"
#include "cpu/calls/calls.h"

namespace rondo::cpu {

std::unique_ptr<Kernel> make_dense_attention(const CallStep&, Context&) {
  fail("dense_attention: not built yet");
}

}  // namespace rondo::cpu
