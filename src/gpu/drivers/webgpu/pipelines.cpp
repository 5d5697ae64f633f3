#include "gpu/drivers/webgpu/pipelines.h"

#include <fmt/core.h>

#include <vector>

namespace rondo::gpu::webgpu {
namespace {

// Browsers demand this directive, and wgpu 27 refuses it.
std::string without_subgroups_directive(std::string_view source) {
  constexpr std::string_view kDirective = "enable subgroups;";
  std::string text(source);
  if (const size_t at = text.find(kDirective); at != std::string::npos) text.erase(at, kDirective.size());
  return text;
}

}  // namespace

WGPUBindGroupLayout Pipelines::layout_for(int bindings) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = layouts_.find(bindings); known != layouts_.end()) return known->second.get();

  // One buffer cannot be both read-only and writable in a dispatch, and any heap may hold a result.
  std::vector<WGPUBindGroupLayoutEntry> entries;
  for (int i = 0; i <= bindings; ++i) {
    entries.push_back(
        {.binding = static_cast<uint32_t>(i),
         .visibility = WGPUShaderStage_Compute,
         .buffer = {.type = i == 0 ? WGPUBufferBindingType_Uniform : WGPUBufferBindingType_Storage}});
  }
  const WGPUBindGroupLayoutDescriptor description = {.entryCount = entries.size(), .entries = entries.data()};
  Handle<WGPUBindGroupLayout> layout(wgpu().DeviceCreateBindGroupLayout(context_->device(), &description));
  context_->check(fmt::format("lay out {} bindings", bindings));
  return (layouts_[bindings] = std::move(layout)).get();
}

Pipeline Pipelines::create(std::string_view name, std::string_view source, int bindings) {
  WGPUBindGroupLayout group = layout_for(bindings);
  const std::string action = fmt::format("load the kernel {}", name);
  const std::string text = without_subgroups_directive(source);
  const WGPUShaderSourceWGSL wgsl = {.chain = {.sType = WGPUSType_ShaderSourceWGSL}, .code = to_wgpu(text)};
  const WGPUShaderModuleDescriptor module_description = {.nextInChain = &wgsl.chain, .label = to_wgpu(name)};
  const Handle<WGPUShaderModule> module(
      wgpu().DeviceCreateShaderModule(context_->device(), &module_description));
  context_->check(action);

  // Not shared: until a pass changes this layout, wgpu 27 checks bindings against the sizes that an earlier
  // pipeline needed.
  const WGPUPipelineLayoutDescriptor groups = {.bindGroupLayoutCount = 1, .bindGroupLayouts = &group};
  const Handle<WGPUPipelineLayout> layout(wgpu().DeviceCreatePipelineLayout(context_->device(), &groups));
  const WGPUComputePipelineDescriptor description = {
      .label = to_wgpu(name),
      .layout = layout.get(),
      .compute = {.module = module.get(), .entryPoint = to_wgpu("main")}};
  Handle<WGPUComputePipeline> handle(wgpu().DeviceCreateComputePipeline(context_->device(), &description));
  context_->check(action);
  return {std::string(name), std::move(handle), group, bindings};
}

Handle<WGPUBindGroup> Pipelines::bind(const Pipeline& pipeline, std::span<const Region> regions) const {
  std::vector<WGPUBindGroupEntry> entries;
  entries.reserve(regions.size());
  for (const Region& region : regions) {
    entries.push_back({.binding = static_cast<uint32_t>(entries.size()),
                       .buffer = region.buffer,
                       .offset = static_cast<uint64_t>(region.offset),
                       .size = static_cast<uint64_t>(region.bytes)});
  }
  const WGPUBindGroupDescriptor description = {
      .layout = pipeline.layout, .entryCount = entries.size(), .entries = entries.data()};
  Handle<WGPUBindGroup> group(wgpu().DeviceCreateBindGroup(context_->device(), &description));
  context_->check("bind the operands of " + pipeline.name);
  return group;
}

}  // namespace rondo::gpu::webgpu
