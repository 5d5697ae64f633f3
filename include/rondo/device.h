#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace rondo {

class Backend;
class Runtime;

// In the order of preference.
enum class DeviceKind : uint8_t { Discrete, Integrated, Cpu, Software };

struct DeviceInfo {
  std::string id;    // What Device::open takes: "cpu", "cuda:0", "vulkan:0".
  std::string name;  // "NVIDIA H100 80GB HBM3".
  DeviceKind kind = DeviceKind::Cpu;
  int64_t memory_bytes = 0;
  std::vector<std::string> features;  // For people: "cooperative matrices 16x16x16", "AVX2".
  std::string problem;                // Why the device cannot be used; empty if it can.

  // What the hardware could reach, or 0 if that is unknown. The operations are dense f16 with f32 sums.
  double peak_bytes_per_second = 0;
  double peak_flops_per_second = 0;
};

// Every device of every back end. A back end that is unavailable gives one entry, with its problem.
std::vector<DeviceInfo> list_devices();

// A handle to an open device. Opening the same device twice gives the same one.
class Device {
 public:
  // "auto", "cpu", "cuda[:N]" or "vulkan[:N]". "auto" prefers CUDA, and never picks a software renderer.
  static Device open(std::string_view id);

  // Where new tensors go: the device that RONDO_DEVICE names, else "auto", until set_default is called.
  static Device get_default();
  static void set_default(const Device& device);

  // A new device, distinct from every other.
  explicit Device(std::shared_ptr<Backend> backend);

  const DeviceInfo& info() const;

  // Bytes that this process holds on the device, and an estimate of how many more it could take.
  int64_t memory_used() const;
  int64_t memory_free() const;

  // Waits for all work given to the device.
  void synchronize() const;

  Backend& backend() const;
  bool operator==(const Device&) const = default;

 private:
  friend class Runtime;

  explicit Device(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  std::shared_ptr<Runtime> runtime_;
};

}  // namespace rondo
