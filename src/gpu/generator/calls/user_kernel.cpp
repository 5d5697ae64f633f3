#include "base/fail.h"
#include "gpu/generator/calls/calls.h"

namespace rondo::gpu {

std::vector<Launch> generate_user_kernel(const Context&, const CallStep&) {
  fail("user_kernel: not built yet");
}

}  // namespace rondo::gpu
