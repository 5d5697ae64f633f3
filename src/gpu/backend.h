#pragma once

#include <memory>

#include "gpu/driver.h"
#include "plan/backend.h"

namespace rondo::gpu {

// What the planner is told of a GPU.
Target make_target(const Capabilities& capabilities, DeviceKind kind);

// Runs plans as Slang kernels on `driver`.
std::shared_ptr<Backend> make_backend(std::unique_ptr<Driver> driver);

}  // namespace rondo::gpu
