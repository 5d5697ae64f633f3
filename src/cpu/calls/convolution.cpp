#include "base/fail.h"
#include "cpu/calls/calls.h"

namespace rondo::cpu {

std::unique_ptr<Kernel> make_convolution(const CallStep&, Context&) { fail("convolution: not built yet"); }

}  // namespace rondo::cpu
