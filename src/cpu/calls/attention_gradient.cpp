#include "base/fail.h"
#include "cpu/calls/calls.h"

namespace rondo::cpu {

std::unique_ptr<Kernel> make_attention_gradient(const CallStep&, Context&) {
  fail("attention_gradient: not built yet");
}

}  // namespace rondo::cpu
