#include "gpu/drivers/cuda/staging.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace rondo::gpu::cuda {
namespace {

constexpr int64_t kSmallSlot = 256 * kKiB;
constexpr int64_t kLargeSlot = 16 * kMiB;
constexpr int64_t kAlignment = 64;

}  // namespace

Staging::~Staging() {
  for (Slot& slot : slots_) stream_.retire(std::move(slot.memory));
}

void Staging::advance(int64_t bytes) {
  if (const Slot& full = slots_[current_]; full.emptied) {
    context_.check(context_.cuEventRecord(full.emptied.get(), stream_.get()), "queue an event");
  }
  Slot& next = slots_[(current_ + 1) % slots_.size()];
  if (!next.emptied) next.emptied = context_.make_event(CU_EVENT_DISABLE_TIMING);
  context_.check(context_.cuEventSynchronize(next.emptied.get()), "finish a copy");
  if (bytes > next.bytes) {
    const int64_t size = bytes <= kSmallSlot ? kSmallSlot : std::max(bytes, kLargeSlot);
    void* memory = nullptr;
    context_.check(context_.cuMemAllocHost(&memory, size), "pin host memory");
    next.memory = context_.own(memory, context_.cuMemFreeHost);
    next.bytes = size;
  }
  current_ = (current_ + 1) % slots_.size();
  used_ = 0;
}

std::span<std::byte> Staging::reserve(int64_t bytes) {
  if (used_ + bytes > slots_[current_].bytes) advance(bytes);
  const int64_t offset = std::exchange(used_, round_up(used_ + bytes, kAlignment));
  return {static_cast<std::byte*>(slots_[current_].memory.get()) + offset, static_cast<size_t>(bytes)};
}

void Staging::upload(CUdeviceptr to, int64_t bytes, int64_t granule, const Driver::Fill& fill) {
  const int64_t step = std::max(granule, kLargeSlot / granule * granule);
  for (int64_t done = 0; done < bytes; done += step) {
    const std::span piece = reserve(std::min(step, bytes - done));
    fill(done, piece);
    context_.check(context_.cuMemcpyHtoDAsync(to + done, piece.data(), piece.size(), stream_.get()),
                   "copy to the device");
  }
}

void Staging::download(CUdeviceptr from, std::span<std::byte> to) {
  for (int64_t done = 0; done < std::ssize(to); done += kLargeSlot) {
    const std::span piece = reserve(std::min(kLargeSlot, std::ssize(to) - done));
    context_.check(context_.cuMemcpyDtoHAsync(piece.data(), from + done, piece.size(), stream_.get()),
                   "copy from the device");
    stream_.wait();
    std::ranges::copy(piece, to.begin() + done);
    used_ = 0;  // Nothing is queued now.
  }
}

}  // namespace rondo::gpu::cuda
