#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "gpu/drivers/vulkan/commands.h"

namespace rondo::gpu::vulkan {

// Submissions are numbered from 1, and finish in order.
using Ticket = uint64_t;

struct Region {
  VkBuffer buffer = VK_NULL_HANDLE;
  int64_t offset = 0;
  int64_t bytes = 0;
};

// The device's one queue. Copies gather in a batch that goes in front of the next submission. A batch has
// barriers against kernels at both ends, so that recordings need them only against other kernels.
class Queue {
 public:
  explicit Queue(Context& context);
  ~Queue();

  VkCommandPool pool() const { return pool_.get(); }

  void copy(const Region& from, const Region& to);
  // The same, where the host will read `to`.
  void copy_to_host(const Region& from, const Region& to);
  // Puts the bytes among the commands. The offset and size must be multiples of 4, and the size at most 64
  // KiB.
  void write(const std::byte* bytes, const Region& to);

  // Sends the batch, if there is one, and then `commands`.
  void submit(std::span<const VkCommandBuffer> commands = {});

  // The submission that ends all that was asked for so far. It may not have been sent yet.
  Ticket latest() const { return submitted_ + (batch_ != nullptr ? 1 : 0); }
  void wait(Ticket ticket);
  void drain() { wait(submitted_); }

  // Keeps `object` until all that was asked for so far has finished.
  void retire(std::shared_ptr<const void> object) noexcept;
  // Drops the retired objects whose time has come.
  void collect() noexcept;

 private:
  struct Batch {
    Batch(Context& context, VkCommandPool pool) : commands(context, pool) {}
    CommandBuffer commands;
    Ticket ticket = 0;
  };
  struct Use {
    Region region;
    bool writes = false;
  };

  // The batch's commands, with a barrier if this copy depends on an earlier one.
  VkCommandBuffer prepare_copy(const Region& from, const Region& to);
  void open_batch();
  VkResult poll() noexcept;

  Context& context_;
  VkQueue queue_ = VK_NULL_HANDLE;
  Object<VkCommandPool> pool_;
  Object<VkSemaphore> timeline_;
  Ticket submitted_ = 0;
  Ticket finished_ = 0;

  std::deque<Batch> batches_;  // A ring.
  size_t batches_opened_ = 0;
  Batch* batch_ = nullptr;
  bool host_reads_batch_ = false;
  std::vector<Use> uses_;  // Since the batch's last barrier.

  std::vector<VkCommandBuffer> submission_;  // Kept for its capacity.
  std::deque<std::pair<Ticket, std::shared_ptr<const void>>> retired_;
};

}  // namespace rondo::gpu::vulkan
