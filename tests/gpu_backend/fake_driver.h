#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "gpu/backend.h"
#include "rondo/error.h"

namespace rondo::gpu {

// NVIDIA's cards of compute capability 7.5 and 9.0.
constexpr Capabilities kTuring = {.language = Language::Cuda,
                                  .max_threads = 1024,
                                  .shared_bytes = 48 << 10,
                                  .dynamic_shared_bytes = 64 << 10,
                                  .argument_bytes = 1024,
                                  .subgroup_size = 32,
                                  .narrow_storage = true,
                                  .half_arithmetic = true,
                                  .int8_dot = true,
                                  .coherent_access = true,
                                  .matrix_shape = {16, 16, 16},
                                  .multiprocessors = 40};
constexpr Capabilities kHopper = [] {
  Capabilities hopper = kTuring;
  hopper.dynamic_shared_bytes = 227 << 10;
  hopper.warpgroups = hopper.dependent_launch = true;
  hopper.multiprocessors = 132;
  return hopper;
}();

// A driver that runs nothing, and notes what it was asked to do.
class FakeDriver final : public Driver {
 public:
  struct Notes {
    std::multimap<std::string, std::string> code;  // By kernel family.
    std::map<std::string, KernelShape> shapes;     // By code.
    std::vector<std::vector<Dispatch>> submissions;
    std::vector<size_t> recordings;  // Their lengths.
    int64_t batches = 0;             // Of kernels.
    int64_t heaps = 0;
    int64_t heap_bytes = 0;
    int64_t most_heap_bytes = int64_t{1} << 60;  // Beyond this, it is out of memory.
  };

  FakeDriver(const Capabilities& capabilities, Notes& notes) : capabilities_(capabilities), notes_(&notes) {}

  const DeviceInfo& info() const override { return info_; }
  const Capabilities& capabilities() const override { return capabilities_; }
  int64_t memory_free() const override { return int64_t{1} << 40; }

  std::unique_ptr<Heap> allocate(int64_t bytes) override {
    if (bytes > notes_->most_heap_bytes - notes_->heap_bytes) throw Error("out of memory");
    return std::make_unique<FakeHeap>(*notes_, bytes, ++allocations_ << 32);
  }
  void upload(Heap&, int64_t, int64_t, int64_t, const Fill&) override {}
  void download(const Heap&, int64_t, std::span<std::byte>) override {}
  void copy(const Heap&, int64_t, Heap&, int64_t, int64_t) override {}

  std::unique_ptr<Kernel> load(std::string_view name, std::span<const std::byte> code,
                               KernelShape shape) override {
    const std::scoped_lock lock(mutex_);
    const std::string text(reinterpret_cast<const char*>(code.data()), code.size());
    notes_->code.emplace(name, text);
    notes_->shapes[text] = shape;
    return std::make_unique<Kernel>();
  }
  void save_pipelines() override { ++notes_->batches; }

  std::unique_ptr<Recording> record(std::span<const Dispatch> dispatches) override {
    notes_->recordings.push_back(dispatches.size());
    return std::make_unique<FakeRecording>(dispatches);
  }
  void submit(std::span<const Recording* const> recordings) override {
    auto& all = notes_->submissions.emplace_back();
    for (const Recording* recording : recordings) {
      const auto& dispatches = static_cast<const FakeRecording*>(recording)->dispatches;
      all.insert(all.end(), dispatches.begin(), dispatches.end());
    }
  }
  void wait() override {}
  std::vector<double> time(std::span<const Dispatch> dispatches) override {
    return std::vector<double>(dispatches.size());
  }

 private:
  class FakeHeap final : public Heap {
   public:
    FakeHeap(Notes& notes, int64_t bytes, uint64_t address)
        : notes_(&notes), bytes_(bytes), address_(address) {
      ++notes.heaps;
      notes.heap_bytes += bytes;
    }
    ~FakeHeap() override {
      --notes_->heaps;
      notes_->heap_bytes -= bytes_;
    }
    uint64_t address() const override { return address_; }

   private:
    Notes* notes_;
    int64_t bytes_;
    uint64_t address_;
  };

  struct FakeRecording final : Recording {
    explicit FakeRecording(std::span<const Dispatch> some) : dispatches(some.begin(), some.end()) {}
    std::vector<Dispatch> dispatches;
  };

  Capabilities capabilities_;
  Notes* notes_;
  DeviceInfo info_ = {.id = "fake", .name = "a fake GPU", .kind = DeviceKind::Integrated};
  uint64_t allocations_ = 0;
  std::mutex mutex_;
};

inline Device fake_device(const Capabilities& capabilities, FakeDriver::Notes& notes) {
  return Device(make_backend(std::make_unique<FakeDriver>(capabilities, notes)));
}

}  // namespace rondo::gpu
