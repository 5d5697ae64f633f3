#include "base/fail.h"
#include "gpu/generator/calls/calls.h"

namespace rondo::gpu {

std::vector<Launch> generate_scatter_add(const Context&, const CallStep&) {
  fail("scatter_add: not built yet");
}

}  // namespace rondo::gpu
