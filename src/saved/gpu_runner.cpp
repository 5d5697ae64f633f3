#include <cstring>
#include <utility>

#include "base/parallel.h"
#include "gpu/backend.h"
#include "gpu/memory.h"
#include "gpu/recorded_submissions.h"
#include "saved/runner.h"

namespace rondo::saved {
namespace {

class GpuRunner final : public Runner {
 public:
  GpuRunner(const TargetEntry& target, const Container& file, Device device)
      : device_(std::move(device)), driver_(&dynamic_cast<gpu::GpuBackend&>(device_.backend()).driver()) {
    for (const int64_t bytes : target.heaps) heaps_.push_back(device_.backend().allocate(bytes));
    for (const BufferEntry& entry : target.buffers) buffers_.push_back(load_buffer(entry, file));

    kernels_.resize(target.kernels.size());
    parallel_for(std::ssize(kernels_), [&](int64_t i) {
      const KernelEntry& kernel = target.kernels[i];
      kernels_[i] = driver_->load(kernel.name, file.at(kernel.code),
                                  {kernel.threads, kernel.resident, kernel.shared_bytes, kernel.bindings});
    });
    driver_->save_pipelines();
    for (const PlanEntry& plan : target.plans) plans_.push_back(record(plan));
  }

  std::shared_ptr<Buffer> buffer(size_t number) override { return buffers_[number]; }

  void run(size_t program, int64_t repeats) override { plans_[program].run(repeats); }

 private:
  uint64_t heap_address(size_t heap) const { return heaps_[heap]->address(); }

  void relocate(std::span<std::byte> words, const std::vector<Relocation>& addresses) const {
    for (const auto& [word, heap, offset, half] : addresses) {
      const auto bits = static_cast<uint32_t>((heap_address(heap) + offset) >> 32 * half);
      std::memcpy(&words[4 * word], &bits, sizeof bits);
    }
  }

  // It keeps its heap alive, since a tensor over it may outlive the runner.
  std::shared_ptr<Buffer> load_buffer(const BufferEntry& entry, const Container& file) const {
    if (entry.bytes == 0) return nullptr;
    const gpu::DeviceBuffer& whole = gpu::on_device(*heaps_[entry.heap]);
    const auto held = std::make_shared<std::pair<std::shared_ptr<Buffer>, gpu::DeviceBuffer>>(
        heaps_[entry.heap], gpu::DeviceBuffer(whole.heap(), whole.offset() + entry.offset));
    if (entry.addresses.empty()) {
      fill_buffer(device_.backend(), held->second, entry, file);
    } else {
      std::vector<std::byte> bytes(file.at(entry.data).begin(), file.at(entry.data).end());
      relocate(bytes, entry.addresses);
      device_.backend().write(held->second, 0, bytes);
    }
    return {held, &held->second};
  }

  gpu::Dispatch dispatch_of(const DispatchEntry& entry) const {
    gpu::Dispatch dispatch = {kernels_[entry.kernel].get(), entry.workgroups, entry.arguments, entry.barrier};
    relocate(std::as_writable_bytes(std::span(dispatch.arguments)), entry.addresses);
    for (const auto& [heap, offset, bytes] : entry.bindings)
      dispatch.bindings.push_back({heap_address(heap) + offset, bytes});
    return dispatch;
  }

  gpu::RecordedSubmissions record(const PlanEntry& plan) const {
    std::vector<std::vector<gpu::Dispatch>> submissions;
    for (const std::vector<DispatchEntry>& entries : plan.submissions) {
      std::vector<gpu::Dispatch>& dispatches = submissions.emplace_back();
      for (const DispatchEntry& entry : entries) dispatches.push_back(dispatch_of(entry));
    }
    return {*driver_, submissions, plan.repeats, !plan.serial};
  }

  Device device_;
  gpu::Driver* driver_;
  std::vector<std::shared_ptr<Buffer>> heaps_, buffers_;
  std::vector<std::unique_ptr<gpu::Kernel>> kernels_;
  std::vector<gpu::RecordedSubmissions> plans_;
};

}  // namespace

std::unique_ptr<Runner> make_gpu_runner(const TargetEntry& target, const Container& file,
                                        const Device& device) {
  return std::make_unique<GpuRunner>(target, file, device);
}

}  // namespace rondo::saved
