#include "base/fail.h"
#include "gpu/generator/calls/calls.h"

namespace rondo::gpu {

std::vector<Launch> generate_attention_gradient(const Context&, const CallStep&) {
  fail("attention_gradient: not built yet");
}

}  // namespace rondo::gpu
