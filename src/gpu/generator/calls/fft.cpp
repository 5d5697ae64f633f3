#include "base/fail.h"
#include "gpu/generator/calls/calls.h"

namespace rondo::gpu {

std::vector<Launch> generate_fft(const Context&, const CallStep&) { fail("fft: not built yet"); }

}  // namespace rondo::gpu
