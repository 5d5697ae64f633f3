#include "gpu/drivers/vulkan/memory.h"

#include <algorithm>

#include "base/fail.h"

namespace rondo::gpu::vulkan {
namespace {

using Place = Allocation::Place;

// Vulkan lists a type before those with more properties, so the first match is the plainest.
uint32_t memory_type(const Adapter& adapter, uint32_t allowed, Place place) {
  constexpr VkMemoryPropertyFlags kMapped =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  for (const bool preferred : {true, false}) {
    for (uint32_t i = 0; i < adapter.memory.memoryTypeCount; ++i) {
      const VkMemoryType& type = adapter.memory.memoryTypes[i];
      const auto has = [&](VkMemoryPropertyFlags flags) { return (type.propertyFlags & flags) == flags; };
      const bool fits = place == Place::Device
                            ? has(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT) &&
                                  (!preferred || type.heapIndex == adapter.device_heap)
                            : has(kMapped) && (!preferred || has(VK_MEMORY_PROPERTY_HOST_CACHED_BIT));
      if (fits && (allowed >> i & 1U) != 0) return i;
    }
  }
  fail("{} has no kind of memory for buffers", adapter.info.name);
}

}  // namespace

std::unique_ptr<Allocation> Allocation::create(Context& context, int64_t bytes, Place place) {
  const Adapter& adapter = context.adapter;
  const VolkDeviceTable& vk = context.vk;
  const bool on_device = place == Place::Device;
  if (context.allocations >= adapter.properties.limits.maxMemoryAllocationCount) return nullptr;
  if (on_device && bytes > adapter.info.memory_bytes - context.allocated_bytes) return nullptr;

  VkBufferCreateInfo description = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = static_cast<VkDeviceSize>(bytes),
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  if (on_device)
    description.usage |= VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
  Object buffer(context, description, vk.vkCreateBuffer, vk.vkDestroyBuffer, "create a buffer");
  VkMemoryRequirements needs;
  vk.vkGetBufferMemoryRequirements(context.device, buffer.get(), &needs);

  const VkMemoryAllocateFlagsInfo addressable = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                 .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                        .pNext = on_device ? &addressable : nullptr,
                                        .allocationSize = needs.size,
                                        .memoryTypeIndex = memory_type(adapter, needs.memoryTypeBits, place)};
  VkDeviceMemory handle = VK_NULL_HANDLE;
  const VkResult result = vk.vkAllocateMemory(context.device, &request, nullptr, &handle);
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) return nullptr;
  Object memory(context, result == VK_SUCCESS ? handle : VK_NULL_HANDLE, vk.vkFreeMemory);
  context.check(result, "allocate memory");
  return std::make_unique<Allocation>(context, std::move(memory), std::move(buffer), bytes, place);
}

Allocation::Allocation(Context& context, Object<VkDeviceMemory> memory, Object<VkBuffer> buffer,
                       int64_t bytes, Place place)
    : context_(context), memory_(std::move(memory)), buffer_(std::move(buffer)), bytes_(bytes) {
  const VolkDeviceTable& vk = context.vk;
  context.check(vk.vkBindBufferMemory(context.device, buffer_.get(), memory_.get(), 0), "bind memory");
  if (place == Place::Device) {
    const VkBufferDeviceAddressInfo query = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                             .buffer = buffer_.get()};
    address_ = vk.vkGetBufferDeviceAddress(context.device, &query);
    context.allocated_bytes += bytes;
  } else {
    void* mapped = nullptr;
    context.check(vk.vkMapMemory(context.device, memory_.get(), 0, VK_WHOLE_SIZE, 0, &mapped), "map memory");
    data_ = static_cast<std::byte*>(mapped);
  }
  ++context.allocations;
}

Allocation::~Allocation() {
  if (data_ == nullptr) context_.allocated_bytes -= bytes_;
  --context_.allocations;
}

int64_t free_device_bytes(const Context& context) {
  const Adapter& adapter = context.adapter;
  int64_t bytes = adapter.info.memory_bytes - context.allocated_bytes;
  if (adapter.has_budget) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 properties = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                                    &budget};
    vkGetPhysicalDeviceMemoryProperties2(adapter.handle, &properties);
    bytes = std::min(bytes, static_cast<int64_t>(budget.heapBudget[adapter.device_heap] -
                                                 budget.heapUsage[adapter.device_heap]));
  }
  return std::max<int64_t>(bytes, 0);
}

}  // namespace rondo::gpu::vulkan
