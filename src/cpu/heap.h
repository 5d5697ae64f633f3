#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/memory.h"
#include "cpu/team.h"
#include "plan/backend.h"

namespace rondo::cpu {

class HostBuffer final : public Buffer {
 public:
  // `owner` keeps `data` alive. The buffer's bytes count toward `used` while it lives.
  HostBuffer(std::shared_ptr<void> owner, std::byte* data, int64_t bytes, std::atomic<int64_t>& used)
      : owner_(std::move(owner)), data_(data), bytes_(bytes), used_(used) {
    used_ += bytes_;
  }
  HostBuffer(const HostBuffer&) = delete;
  HostBuffer& operator=(const HostBuffer&) = delete;
  ~HostBuffer() override { used_ -= bytes_; }

  uint64_t address() const override { return reinterpret_cast<uintptr_t>(data_); }
  static std::byte* data(const Buffer& buffer) { return static_cast<const HostBuffer&>(buffer).data_; }

 private:
  std::shared_ptr<void> owner_;
  std::byte* data_;
  int64_t bytes_;
  std::atomic<int64_t>& used_;
};

// Makes buffers that routines may read a vector past. Both calls throw if memory is short.
class Heap {
 public:
  std::shared_ptr<Buffer> allocate(int64_t bytes);

  // For buffers that come and go together, as a model's weights do. Small ones share huge pages.
  std::shared_ptr<Buffer> allocate_adjacent(int64_t bytes, Team& team);

  int64_t used() const { return used_; }

 private:
  std::atomic<int64_t> used_ = 0;
  std::weak_ptr<Pages> slab_;
  int64_t slab_filled_ = 0;
  int64_t slab_touched_ = 0;  // In huge pages.
};

}  // namespace rondo::cpu
