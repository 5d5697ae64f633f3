#pragma once

#include <array>
#include <span>

#include "gpu/drivers/cuda/stream.h"

namespace rondo::gpu::cuda {

// Moves bytes between the host and the device, through a ring of pinned buffers. Each is made on first use,
// and stays small until a large transfer comes.
class Staging {
 public:
  Staging(const Context& context, Stream& stream) : context_(context), stream_(stream) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  void upload(CUdeviceptr to, int64_t bytes, int64_t granule, const Driver::Fill& fill);
  void download(CUdeviceptr from, std::span<std::byte> to);

 private:
  struct Slot {
    Object<void*> memory;
    int64_t bytes = 0;
    Object<CUevent> emptied;  // Follows the last copy that uses it.
  };

  // Room in the current slot, which no queued copy uses.
  std::span<std::byte> reserve(int64_t bytes);
  void advance(int64_t bytes);

  const Context& context_;
  Stream& stream_;
  std::array<Slot, 4> slots_;
  size_t current_ = 0;
  int64_t used_ = 0;  // Of the current slot.
};

}  // namespace rondo::gpu::cuda
