#pragma once

#include <cstddef>
#include <mutex>
#include <span>
#include <vector>

#include "gpu/disk_cache.h"
#include "gpu/drivers/vulkan/context.h"

namespace rondo::gpu::vulkan {

// Makes compute pipelines, on any thread. Each has a VkPipelineCache of its own on disk, so that a process
// reads only those it needs, and processes do not overwrite each other's.
class Pipelines {
 public:
  explicit Pipelines(Context& context);

  // The same for all: push constants, and no descriptors.
  VkPipelineLayout layout() const { return layout_.get(); }

  Object<VkPipeline> create(std::string_view name, std::span<const std::byte> spirv, int threads);
  void save();

 private:
  Object<VkPipeline> compile(std::string_view name, std::span<const std::byte> spirv, int threads,
                             VkPipelineCache cache);

  Context& context_;
  Object<VkPipelineLayout> layout_;
  Digest driver_;  // Part of every key, so that a driver never sees another's data.
  DiskCache disk_;

  std::mutex mutex_;
  std::vector<std::pair<Digest, std::vector<std::byte>>> unsaved_;
};

}  // namespace rondo::gpu::vulkan
