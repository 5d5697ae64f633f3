#pragma once

#include <map>
#include <mutex>
#include <span>
#include <string>

#include "gpu/drivers/webgpu/context.h"

namespace rondo::gpu::webgpu {

struct Pipeline {
  std::string name;
  Handle<WGPUComputePipeline> handle;
  WGPUBindGroupLayout layout = nullptr;  // Lives as long as the Pipelines that made it.
  int bindings = 0;
};

// Part of a buffer.
struct Region {
  WGPUBuffer buffer = nullptr;
  int64_t offset = 0;
  int64_t bytes = 0;
};

// Makes pipelines from WGSL, on any thread. Those with equally many bindings share a bind group's layout.
class Pipelines {
 public:
  explicit Pipelines(const Context& context) : context_(&context) {}

  Pipeline create(std::string_view name, std::string_view source, int bindings);

  // The arguments, and then a region for each binding.
  Handle<WGPUBindGroup> bind(const Pipeline& pipeline, std::span<const Region> regions) const;

 private:
  WGPUBindGroupLayout layout_for(int bindings);

  const Context* context_;
  std::mutex mutex_;
  std::map<int, Handle<WGPUBindGroupLayout>> layouts_;
};

}  // namespace rondo::gpu::webgpu
