#include "base/fail.h"
#include "gpu/generator/calls/calls.h"

namespace rondo::gpu {

std::vector<Launch> generate_convolution(const Context&, const CallStep&) {
  fail("convolution: not built yet");
}

}  // namespace rondo::gpu
