#include "base/fail.h"
#include "cpu/calls/calls.h"

namespace rondo::cpu {

std::unique_ptr<Kernel> make_user_kernel(const CallStep&, Context&) { fail("user_kernel: not built yet"); }

}  // namespace rondo::cpu
