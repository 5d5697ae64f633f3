#pragma once

#include <memory>

#include "plan/backend.h"
#include "rondo/device.h"

namespace rondo::cpu {

struct Routines;

DeviceInfo device_info();

// Uses the best instruction set of this processor, or the one that RONDO_CPU names.
std::shared_ptr<Backend> make_backend();

// Uses one of instruction_sets().
std::shared_ptr<Backend> make_backend(const Routines& routines);

}  // namespace rondo::cpu
