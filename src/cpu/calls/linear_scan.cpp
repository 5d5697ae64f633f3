#include "base/fail.h"
#include "cpu/calls/calls.h"

namespace rondo::cpu {

std::unique_ptr<Kernel> make_linear_scan(const CallStep&, Context&) { fail("linear_scan: not built yet"); }

}  // namespace rondo::cpu
