#pragma once

#include <span>

#include "gpu/drivers/vulkan/api.h"

namespace rondo::gpu::vulkan {

// The process has one instance, made on first use and never destroyed. If there is no loader or no device,
// these two throw an Error that says what to install.
VkInstance instance();
std::span<const VkPhysicalDevice> physical_devices();

// Throws what the validation layer has reported since the last call, if anything.
void throw_validation_errors();

}  // namespace rondo::gpu::vulkan
