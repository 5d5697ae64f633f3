#include "base/fail.h"
#include "cpu/calls/calls.h"

namespace rondo::cpu {

std::unique_ptr<Kernel> make_scatter_add(const CallStep&, Context&) { fail("scatter_add: not built yet"); }

}  // namespace rondo::cpu
