#pragma once

#include <cstddef>
#include <memory>

#include "gpu/drivers/vulkan/context.h"

namespace rondo::gpu::vulkan {

// A buffer with memory of its own.
class Allocation {
 public:
  enum class Place : uint8_t {
    Device,  // Kernels reach it by address.
    Host,    // Pinned, mapped, coherent, and cached where the device allows.
  };

  // Null if there is no room.
  static std::unique_ptr<Allocation> create(Context& context, int64_t bytes, Place place);

  Allocation(Context& context, Object<VkDeviceMemory> memory, Object<VkBuffer> buffer, int64_t bytes,
             Place place);
  ~Allocation();

  VkBuffer buffer() const { return buffer_.get(); }
  int64_t bytes() const { return bytes_; }
  uint64_t address() const { return address_; }
  std::byte* data() const { return data_; }

 private:
  Context& context_;
  Object<VkDeviceMemory> memory_;
  Object<VkBuffer> buffer_;
  int64_t bytes_;
  uint64_t address_ = 0;
  std::byte* data_ = nullptr;
};

// What is left of this process's share of the device's memory.
int64_t free_device_bytes(const Context& context);

}  // namespace rondo::gpu::vulkan
