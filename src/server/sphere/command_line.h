#pragma once

#include <string>

#include "rondo/sphere_simulation.h"

namespace rondo::server {

// The `rondo sphere` that starts a simulation like this one, quoted for a POSIX shell. It lacks only --steps.
std::string command_line(const sphere::Simulation& simulation);

}  // namespace rondo::server
