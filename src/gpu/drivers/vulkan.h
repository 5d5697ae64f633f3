#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "gpu/driver.h"

namespace rondo::gpu {

// How much of a device to use. The lesser two let one machine run the kernels that smaller devices get.
enum class VulkanLimits : uint8_t {
  Native,
  NoMatrices,
  Minimum,  // The defaults of Capabilities.
};

// What RONDO_VULKAN_LIMITS says: "native" (the default), "no-matrices" or "minimum".
VulkanLimits default_vulkan_limits();

// Device N has the id "vulkan:N". Without any, there is one entry, "vulkan", whose problem says why.
std::vector<DeviceInfo> vulkan_devices();

// Kernels have one-dimensional workgroups, take their arguments as push constants and reach memory by device
// address. With RONDO_VALIDATE=1, the validation layer must load, and calls throw the errors that it finds.
std::unique_ptr<Driver> open_vulkan(int index, VulkanLimits limits = default_vulkan_limits());

}  // namespace rondo::gpu
