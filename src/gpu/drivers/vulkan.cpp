#include "gpu/drivers/vulkan.h"

#include "base/fail.h"
#include "base/system.h"
#include "gpu/drivers/vulkan/driver.h"
#include "gpu/drivers/vulkan/instance.h"

namespace rondo::gpu {

VulkanLimits default_vulkan_limits() {
  const std::string chosen = environment("RONDO_VULKAN_LIMITS").value_or("native");
  if (chosen == "native") return VulkanLimits::Native;
  if (chosen == "no-matrices") return VulkanLimits::NoMatrices;
  if (chosen == "minimum") return VulkanLimits::Minimum;
  fail("RONDO_VULKAN_LIMITS must be native, no-matrices or minimum, not '{}'", chosen);
}

std::vector<DeviceInfo> vulkan_devices() {
  const VulkanLimits limits = default_vulkan_limits();
  try {
    std::vector<DeviceInfo> devices;
    for (int index = 0; index < std::ssize(vulkan::physical_devices()); ++index) {
      devices.push_back(vulkan::inspect_adapter(index, limits).info);
    }
    return devices;
  } catch (const Error& error) {
    return {{.id = "vulkan", .name = "Vulkan", .kind = DeviceKind::Software, .problem = error.what()}};
  }
}

std::unique_ptr<Driver> open_vulkan(int index, VulkanLimits limits) {
  const auto count = std::ssize(vulkan::physical_devices());
  if (index < 0 || index >= count)
    fail("there is no device vulkan:{}; the last is vulkan:{}", index, count - 1);
  vulkan::Adapter adapter = vulkan::inspect_adapter(index, limits);
  const DeviceInfo& info = adapter.info;
  if (!info.problem.empty()) fail("cannot use {} ({}): {}", info.id, info.name, info.problem);
  return vulkan::make_driver(std::make_unique<vulkan::Context>(std::move(adapter)));
}

}  // namespace rondo::gpu
