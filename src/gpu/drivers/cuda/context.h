#pragma once

#include <memory>
#include <type_traits>
#include <utility>

#include "gpu/drivers/cuda/adapter.h"

namespace rondo::gpu::cuda {

// Owns a handle of the driver. Copies share it.
template <typename Handle>
using Object = std::shared_ptr<std::remove_pointer_t<Handle>>;

// A device's primary context, which other users of CUDA in the process share.
class Context : public Api {
 public:
  // Makes the context the calling thread's while it lives, as most calls need.
  class Current {
   public:
    explicit Current(const Context& context) noexcept
        : context_(context), pushed_(context.cuCtxPushCurrent(context.handle_) == CUDA_SUCCESS) {}
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() {
      CUcontext popped = nullptr;
      if (pushed_) context_.cuCtxPopCurrent(&popped);
    }

   private:
    const Context& context_;
    bool pushed_;  // If not, the next call reports why.
  };

  Context(const Api& api, Adapter chosen) : Api(api), adapter(std::move(chosen)) {
    check(cuDevicePrimaryCtxRetain(&handle_, adapter.device), "open " + adapter.info.name);
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { cuDevicePrimaryCtxRelease(adapter.device); }

  template <typename Target>
  Object<Target*> own(Target* handle, CUresult (*destroy)(Target*)) const {
    return {handle, [this, destroy](Target* owned) {
              const Current current(*this);
              destroy(owned);
            }};
  }

  Object<CUevent> make_event(unsigned flags) const {
    CUevent event = nullptr;
    check(cuEventCreate(&event, flags), "create an event");
    return own(event, cuEventDestroy);
  }

  const Adapter adapter;

 private:
  CUcontext handle_ = nullptr;
};

}  // namespace rondo::gpu::cuda
