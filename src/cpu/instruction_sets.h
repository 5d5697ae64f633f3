#pragma once

#include <string>
#include <vector>

#include "cpu/routines.h"

namespace rondo::cpu {

std::string processor_name();

// Those that this processor runs, the best first.
std::vector<const Routines*> instruction_sets();

// The one that RONDO_CPU names, or else the best. Throws if the processor cannot run it.
const Routines& chosen_instruction_set();

}  // namespace rondo::cpu
