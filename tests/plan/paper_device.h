#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

#include "plan/backend.h"
#include "rondo/error.h"
#include "rondo/ops.h"
#include "rondo/program.h"

namespace rondo {

// Keeps the plans that it is given, and counts calls. It holds no data and runs nothing.
class PaperBackend : public Backend {
 public:
  explicit PaperBackend(Target target) : target_(target) {}

  const DeviceInfo& info() const override { return info_; }
  const Target& target() const override { return target_; }

  std::shared_ptr<Buffer> allocate(int64_t bytes) override {
    if (bytes < 1 || bytes > target_.max_buffer_bytes) throw std::logic_error("an allocation has a bad size");
    ++allocations;
    used_ += bytes;
    return {new Buffer, [this, bytes](const Buffer* buffer) {
              used_ -= bytes;
              delete buffer;
            }};
  }

  std::shared_ptr<Buffer> upload_weights(DType type, int64_t rows, int64_t columns,
                                         std::span<const std::byte>) override {
    return allocate(weight_bytes(type, rows, columns));
  }
  int64_t weight_bytes(DType type, int64_t rows, int64_t columns) const override {
    return byte_size(type, rows * columns);
  }

  void write(Buffer&, int64_t, std::span<const std::byte>) override { ++transfers; }
  void read(const Buffer&, int64_t, std::span<std::byte>) override { ++transfers; }
  void copy(const Buffer&, int64_t, Buffer&, int64_t, int64_t) override { ++transfers; }

  std::unique_ptr<Executable> prepare(std::shared_ptr<const Plan> plan,
                                      std::vector<Binding> bindings) override {
    plans.push_back(*plan);
    return std::make_unique<Idle>(plan->steps.size(), std::move(bindings));
  }

  void synchronize() override {}
  int64_t memory_used() const override { return used_; }
  int64_t memory_free() const override { return target_.max_buffer_bytes; }
  int64_t kernel_count() const override { return 0; }

  std::vector<Plan> plans;
  int allocations = 0;
  int transfers = 0;

 private:
  struct Idle : Executable {
    Idle(size_t count, std::vector<Binding> held) : steps(count), bindings(std::move(held)) {}
    void run(int64_t) override {}
    std::vector<double> profile() override { return std::vector<double>(steps); }
    int64_t dispatches() const override { return static_cast<int64_t>(steps); }

    size_t steps;
    std::vector<Binding> bindings;
  };

  DeviceInfo info_{.id = "paper"};
  Target target_;
  int64_t used_ = 0;
};

// A device on which tensors can be planned, and the plans inspected.
struct PaperDevice {
  explicit PaperDevice(Target target = {})
      : backend(std::make_shared<PaperBackend>(target)), device(backend) {}

  Tensor state(Shape shape, DType type = DType::F32) const { return empty(std::move(shape), type, device); }

  // Zeros, from pages that take no memory.
  Tensor weights(DType type, int64_t rows, int64_t columns) const {
    const auto size = static_cast<size_t>(byte_size(type, rows * columns));
    void* pages = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Tensor matrix =
        Tensor::from_weights(type, {rows, columns}, {static_cast<const std::byte*>(pages), size}, device);
    munmap(pages, size);
    return matrix;
  }

  template <typename Function>
  Plan plan(const Function& function) const {
    compile(function).prepare();
    return backend->plans.back();
  }

  std::shared_ptr<PaperBackend> backend;
  Device device;
};

}  // namespace rondo
