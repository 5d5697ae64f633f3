#pragma once

#include <atomic>
#include <string_view>
#include <utility>

#include "gpu/drivers/vulkan/adapter.h"

namespace rondo::gpu::vulkan {

// A logical device, and its functions.
class Context {
 public:
  explicit Context(Adapter chosen);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Throws if `result` is an error, or validation has found one.
  void check(VkResult result, std::string_view action);
  // The same, for a call whose failure leaves queued work undone, and so makes the device unusable.
  void check_vital(VkResult result, std::string_view action);
  void require_usable() const;

  const Adapter adapter;
  VkDevice device = VK_NULL_HANDLE;
  VolkDeviceTable vk = {};

  // Of live allocations. The bytes are those in the adapter's device heap.
  uint32_t allocations = 0;
  int64_t allocated_bytes = 0;

 private:
  std::atomic<VkResult> failure_ = VK_SUCCESS;
};

// Owns an object that a device's vkCreate... and vkDestroy... pair makes and destroys.
template <typename Handle>
class Object {
 public:
  template <typename Description>
  using Create = VkResult(VKAPI_PTR*)(VkDevice, const Description*, const VkAllocationCallbacks*, Handle*);
  using Destroy = void(VKAPI_PTR*)(VkDevice, Handle, const VkAllocationCallbacks*);

  Object(const Context& context, Handle handle, Destroy destroy)
      : device_(context.device), handle_(handle), destroy_(destroy) {}

  template <typename Description>
  Object(Context& context, const Description& description, Create<Description> create, Destroy destroy,
         std::string_view action)
      : Object(context, VK_NULL_HANDLE, destroy) {
    Handle made = VK_NULL_HANDLE;
    const VkResult result = create(device_, &description, nullptr, &made);
    if (result == VK_SUCCESS) handle_ = made;
    context.check(result, action);
  }

  Object(Object&& other) noexcept
      : device_(other.device_),
        handle_(std::exchange(other.handle_, VK_NULL_HANDLE)),
        destroy_(other.destroy_) {}
  ~Object() {
    if (handle_ != VK_NULL_HANDLE) destroy_(device_, handle_, nullptr);
  }

  const Handle& get() const { return handle_; }

 private:
  VkDevice device_;
  Handle handle_;
  Destroy destroy_;
};

}  // namespace rondo::gpu::vulkan
