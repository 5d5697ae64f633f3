#include "base/fail.h"
#include "gpu/generator/calls/calls.h"

namespace rondo::gpu {

std::vector<Launch> generate_sort(const Context&, const CallStep&) { fail("sort: not built yet"); }

}  // namespace rondo::gpu
