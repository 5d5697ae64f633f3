#include "gpu/drivers/vulkan/commands.h"

namespace rondo::gpu::vulkan {

CommandBuffer::CommandBuffer(Context& context, VkCommandPool pool) : context_(context), pool_(pool) {
  const VkCommandBufferAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                               .commandPool = pool,
                                               .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                               .commandBufferCount = 1};
  context.check(context.vk.vkAllocateCommandBuffers(context.device, &request, &handle_), "allocate commands");
}

CommandBuffer::~CommandBuffer() { context_.vk.vkFreeCommandBuffers(context_.device, pool_, 1, &handle_); }

void CommandBuffer::begin(VkCommandBufferUsageFlags usage) const {
  const VkCommandBufferBeginInfo description = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                                .flags = usage};
  context_.check(context_.vk.vkBeginCommandBuffer(handle_, &description), "record commands");
}

void CommandBuffer::barrier(Scope before, Scope after) const {
  const VkMemoryBarrier memory = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                  .srcAccessMask = before.access,
                                  .dstAccessMask = after.access};
  context_.vk.vkCmdPipelineBarrier(handle_, before.stages, after.stages, 0, 1, &memory, 0, nullptr, 0,
                                   nullptr);
}

void CommandBuffer::end() const {
  context_.check_vital(context_.vk.vkEndCommandBuffer(handle_), "record commands");
}

}  // namespace rondo::gpu::vulkan
