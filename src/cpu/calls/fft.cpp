#include "base/fail.h"
#include "cpu/calls/calls.h"

namespace rondo::cpu {

std::unique_ptr<Kernel> make_fft(const CallStep&, Context&) { fail("fft: not built yet"); }

}  // namespace rondo::cpu
