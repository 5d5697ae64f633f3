#pragma once

#include "gpu/drivers/vulkan/context.h"

namespace rondo::gpu::vulkan {

// One side of a memory barrier.
struct Scope {
  VkPipelineStageFlags stages = 0;
  VkAccessFlags access = 0;

  constexpr Scope operator|(Scope other) const { return {stages | other.stages, access | other.access}; }
};

constexpr Scope kKernelWrites = {VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_WRITE_BIT};
constexpr Scope kKernels = kKernelWrites | Scope{0, VK_ACCESS_SHADER_READ_BIT};
constexpr Scope kCopyWrites = {VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_WRITE_BIT};
constexpr Scope kCopies = kCopyWrites | Scope{0, VK_ACCESS_TRANSFER_READ_BIT};
constexpr Scope kHostReads = {VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT};

class CommandBuffer {
 public:
  CommandBuffer(Context& context, VkCommandPool pool);
  CommandBuffer(const CommandBuffer&) = delete;
  CommandBuffer& operator=(const CommandBuffer&) = delete;
  ~CommandBuffer();

  // Discards what was recorded before.
  void begin(VkCommandBufferUsageFlags usage) const;
  void barrier(Scope before, Scope after) const;
  void end() const;

  VkCommandBuffer get() const { return handle_; }

 private:
  Context& context_;
  VkCommandPool pool_;
  VkCommandBuffer handle_ = VK_NULL_HANDLE;
};

}  // namespace rondo::gpu::vulkan
