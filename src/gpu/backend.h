#pragma once

#include <memory>

#include "gpu/driver.h"
#include "plan/backend.h"

namespace rondo::gpu {

// Runs plans as Slang kernels on `driver`.
std::shared_ptr<Backend> make_backend(std::unique_ptr<Driver> driver);

}  // namespace rondo::gpu
