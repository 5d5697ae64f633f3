#pragma once

#include <memory>

#include "gpu/driver.h"
#include "gpu/drivers/vulkan/context.h"

namespace rondo::gpu::vulkan {

std::unique_ptr<Driver> make_driver(std::unique_ptr<Context> context);

}  // namespace rondo::gpu::vulkan
