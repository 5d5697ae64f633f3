#include "base/fail.h"
#include "gpu/generator/calls/calls.h"

namespace rondo::gpu {

std::vector<Launch> generate_dense_attention(const Context&, const CallStep&) {
  fail("dense_attention: not built yet");
}

}  // namespace rondo::gpu
