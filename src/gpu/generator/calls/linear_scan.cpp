#include "base/fail.h"
#include "gpu/generator/calls/calls.h"

namespace rondo::gpu {

std::vector<Launch> generate_linear_scan(const Context&, const CallStep&) {
  fail("linear_scan: not built yet");
}

}  // namespace rondo::gpu
