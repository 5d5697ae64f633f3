#pragma once

#include <array>
#include <memory>
#include <span>

#include "gpu/drivers/vulkan/memory.h"
#include "gpu/drivers/vulkan/queue.h"

namespace rondo::gpu::vulkan {

// Moves bytes between the host and the device, through a ring of pinned buffers. Each is made on first use,
// and stays small until a large transfer comes.
class Staging {
 public:
  Staging(Context& context, Queue& queue) : context_(context), queue_(queue) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  void upload(const Region& to, int64_t granule, const Driver::Fill& fill);
  void download(const Region& from, std::byte* to);

 private:
  struct Slot {
    std::unique_ptr<Allocation> memory;
    int64_t used = 0;
    Ticket ticket = 0;  // Of the last copy that uses it.
  };
  struct Piece {
    Region region;
    std::span<std::byte> bytes;
  };

  // Room in the current slot, which no queued copy uses.
  Piece reserve(int64_t bytes);

  Context& context_;
  Queue& queue_;
  std::array<Slot, 4> slots_;
  size_t current_ = 0;
};

}  // namespace rondo::gpu::vulkan
