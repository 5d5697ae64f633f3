#pragma once

#include <memory>
#include <vector>

#include "gpu/drivers/cuda/context.h"

namespace rondo::gpu::cuda {

// The device's one stream.
class Stream {
 public:
  explicit Stream(const Context& context);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  CUstream get() const { return stream_.get(); }

  // By default, CUDA spins meanwhile.
  void wait();

  // Keeps `object` until all that was queued so far has finished.
  void retire(std::shared_ptr<const void> object) noexcept;

 private:
  const Context& context_;
  Object<CUstream> stream_;
  std::vector<std::shared_ptr<const void>> retired_;
};

}  // namespace rondo::gpu::cuda
