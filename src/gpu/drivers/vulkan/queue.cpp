#include "gpu/drivers/vulkan/queue.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <thread>

namespace rondo::gpu::vulkan {
namespace {

// The host waits when this many batches are in flight.
constexpr size_t kBatches = 32;

// Past this many regions, a barrier costs less than looking for overlaps.
constexpr size_t kMaxUses = 64;

// A sleeping thread wakes tens of microseconds late, which counts against work as short as this.
constexpr std::chrono::milliseconds kSpinTime{5};

Object<VkCommandPool> create_pool(Context& context) {
  const VkCommandPoolCreateInfo description = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                               .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                               .queueFamilyIndex = context.adapter.queue_family};
  return {context, description, context.vk.vkCreateCommandPool, context.vk.vkDestroyCommandPool,
          "create a command pool"};
}

Object<VkSemaphore> create_timeline(Context& context) {
  const VkSemaphoreTypeCreateInfo type = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                          .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo description = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                             .pNext = &type};
  return {context, description, context.vk.vkCreateSemaphore, context.vk.vkDestroySemaphore,
          "create a semaphore"};
}

bool overlap(const Region& a, const Region& b) {
  return a.buffer == b.buffer && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

}  // namespace

Queue::Queue(Context& context)
    : context_(context), pool_(create_pool(context)), timeline_(create_timeline(context)) {
  context.vk.vkGetDeviceQueue(context.device, context.adapter.queue_family, 0, &queue_);
  for (size_t i = 0; i < kBatches; ++i) batches_.emplace_back(context, pool());
}

Queue::~Queue() { context_.vk.vkQueueWaitIdle(queue_); }

void Queue::copy(const Region& from, const Region& to) {
  const VkBufferCopy region = {static_cast<VkDeviceSize>(from.offset), static_cast<VkDeviceSize>(to.offset),
                               static_cast<VkDeviceSize>(to.bytes)};
  context_.vk.vkCmdCopyBuffer(prepare_copy(from, to), from.buffer, to.buffer, 1, &region);
}

void Queue::copy_to_host(const Region& from, const Region& to) {
  copy(from, to);
  host_reads_batch_ = true;
}

void Queue::write(const std::byte* bytes, const Region& to) {
  context_.vk.vkCmdUpdateBuffer(prepare_copy({}, to), to.buffer, to.offset, to.bytes, bytes);
}

VkCommandBuffer Queue::prepare_copy(const Region& from, const Region& to) {
  if (batch_ == nullptr) open_batch();
  const auto conflicts = [&](const Use& use) {
    return overlap(use.region, to) || (use.writes && overlap(use.region, from));
  };
  if (uses_.size() >= kMaxUses || std::ranges::any_of(uses_, conflicts)) {
    batch_->commands.barrier(kCopyWrites, kCopies);
    uses_.clear();
  }
  uses_.push_back({from, false});
  uses_.push_back({to, true});
  return batch_->commands.get();
}

void Queue::open_batch() {
  Batch& next = batches_[batches_opened_++ % kBatches];
  wait(next.ticket);
  next.commands.begin(VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
  next.commands.barrier(kKernelWrites | kCopyWrites, kCopies);
  batch_ = &next;
  host_reads_batch_ = false;
  uses_.clear();
}

void Queue::submit(std::span<const VkCommandBuffer> commands) {
  const Ticket ticket = submitted_ + 1;
  submission_.clear();
  if (Batch* batch = std::exchange(batch_, nullptr)) {
    batch->commands.barrier(kCopyWrites, host_reads_batch_ ? kKernels | kHostReads : kKernels);
    batch->commands.end();
    batch->ticket = ticket;
    submission_.push_back(batch->commands.get());
  }
  submission_.insert(submission_.end(), commands.begin(), commands.end());
  if (submission_.empty()) return;

  const VkTimelineSemaphoreSubmitInfo signal = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                                .signalSemaphoreValueCount = 1,
                                                .pSignalSemaphoreValues = &ticket};
  const VkSubmitInfo description = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                                    .pNext = &signal,
                                    .commandBufferCount = static_cast<uint32_t>(submission_.size()),
                                    .pCommandBuffers = submission_.data(),
                                    .signalSemaphoreCount = 1,
                                    .pSignalSemaphores = &timeline_.get()};
  submitted_ = ticket;
  context_.check_vital(context_.vk.vkQueueSubmit(queue_, 1, &description, VK_NULL_HANDLE), "submit work");
  collect();
}

void Queue::wait(Ticket ticket) {
  if (ticket <= finished_) return;
  if (ticket > submitted_) submit();
  // Other devices share their cores or their power with the host.
  if (context_.adapter.info.kind == DeviceKind::Discrete) {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (poll() == VK_SUCCESS && finished_ < ticket && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
  }
  // Even after spinning: this is what reports a lost device.
  const VkSemaphoreWaitInfo condition = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                         .semaphoreCount = 1,
                                         .pSemaphores = &timeline_.get(),
                                         .pValues = &ticket};
  context_.check_vital(
      context_.vk.vkWaitSemaphores(context_.device, &condition, std::numeric_limits<uint64_t>::max()),
      "finish its work");
  finished_ = std::max(finished_, ticket);
  collect();
}

VkResult Queue::poll() noexcept {
  Ticket reached = 0;
  const VkResult result = context_.vk.vkGetSemaphoreCounterValue(context_.device, timeline_.get(), &reached);
  // A reset may signal the largest value, for work that never ran.
  if (result != VK_SUCCESS || reached > submitted_) return VK_ERROR_DEVICE_LOST;
  finished_ = reached;
  return VK_SUCCESS;
}

void Queue::retire(std::shared_ptr<const void> object) noexcept {
  retired_.emplace_back(latest(), std::move(object));
  collect();
}

void Queue::collect() noexcept {
  if (!retired_.empty() && retired_.front().first > finished_) poll();
  while (!retired_.empty() && retired_.front().first <= finished_) retired_.pop_front();
}

}  // namespace rondo::gpu::vulkan
