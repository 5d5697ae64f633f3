#include "base/fail.h"
#include "cpu/calls/calls.h"

namespace rondo::cpu {

std::unique_ptr<Kernel> make_sort(const CallStep&, Context&) { fail("sort: not built yet"); }

}  // namespace rondo::cpu
