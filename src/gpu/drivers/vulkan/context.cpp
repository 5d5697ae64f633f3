#include "gpu/drivers/vulkan/context.h"

#include "gpu/drivers/vulkan/instance.h"

namespace rondo::gpu::vulkan {

Context::Context(Adapter chosen) : adapter(std::move(chosen)) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                         .queueFamilyIndex = adapter.queue_family,
                                         .queueCount = 1,
                                         .pQueuePriorities = &priority};
  Features features = adapter.features;
  VkDeviceCreateInfo description = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                    .queueCreateInfoCount = 1,
                                    .pQueueCreateInfos = &queue,
                                    .enabledExtensionCount = static_cast<uint32_t>(adapter.extensions.size()),
                                    .ppEnabledExtensionNames = adapter.extensions.data(),
                                    .pEnabledFeatures = &features.v10};
  chain(description, features.v11);
  chain(description, features.v12);
  if (features.subgroups.computeFullSubgroups) chain(description, features.subgroups);
  if (features.dot.shaderIntegerDotProduct) chain(description, features.dot);
  if (features.matrices.cooperativeMatrix) chain(description, features.matrices);
  if (features.bf16.shaderBFloat16Type) chain(description, features.bf16);
  vulkan::check(vkCreateDevice(adapter.handle, &description, nullptr, &device), "open " + adapter.info.name);
  volkLoadDeviceTable(&vk, device);
}

Context::~Context() { vk.vkDestroyDevice(device, nullptr); }

void Context::check(VkResult result, std::string_view action) {
  if (result == VK_ERROR_DEVICE_LOST) failure_ = result;
  throw_validation_errors();
  vulkan::check(result, action);
}

void Context::check_vital(VkResult result, std::string_view action) {
  if (result < VK_SUCCESS) failure_ = result;
  check(result, action);
}

void Context::require_usable() const { vulkan::check(failure_, "go on after an earlier failure"); }

}  // namespace rondo::gpu::vulkan
