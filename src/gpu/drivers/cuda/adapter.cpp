#include "gpu/drivers/cuda/adapter.h"

#include <array>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace rondo::gpu::cuda {
namespace {

constexpr int kOldestArchitecture = 75;
constexpr int kArchitectureWithDependentLaunch = 90;

// A multiprocessor's dense f16 operations with f32 sums in each cycle, from NVIDIA's data sheets, or 0.
int matrix_flops_per_cycle(int architecture, std::string_view name) {
  if (name.find("GTX") != std::string_view::npos) return 0;  // These have no tensor cores.
  switch (architecture) {
    case 75:
    case 86:
    case 89:
    case 120:
      return name.find("GeForce") != std::string_view::npos ? 512 : 1024;
    case 80:
      return 2048;
    case 90:
      return 4096;
    case 100:
      return 8192;
    default:
      return 0;
  }
}

std::vector<std::string> features_of(const Adapter& adapter) {
  std::vector<std::string> features = {
      fmt::format("compute capability {}.{}", adapter.architecture / 10, adapter.architecture % 10),
      "int8 dot"};
  if (adapter.capabilities.matrix_shape[0] > 0) features.emplace_back("cooperative matrices 16x16x16");
  if (adapter.capabilities.dependent_launch) features.emplace_back("dependent launch");
  return features;
}

}  // namespace

Adapter inspect_adapter(const Api& api, int index, CudaLimits limits) {
  Adapter adapter;
  api.check(api.cuDeviceGet(&adapter.device, index), "find a device");
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    api.check(api.cuDeviceGetAttribute(&value, which, adapter.device), "describe a device");
    return value;
  };
  std::array<char, 256> name = {};
  api.check(api.cuDeviceGetName(name.data(), name.size() - 1, adapter.device), "name a device");
  size_t memory_bytes = 0;
  api.check(api.cuDeviceTotalMem(&memory_bytes, adapter.device), "measure a device's memory");

  adapter.architecture = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  adapter.multiprocessor_shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  const bool matrices = limits != CudaLimits::NoMatrices;
  adapter.capabilities = {
      .language = Language::Cuda,
      .max_buffer_bytes = 2 * kGiB,
      .max_threads = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      .shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
      .dynamic_shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .argument_bytes = 1024,
      .subgroup_size = 32,
      .narrow_storage = true,
      .half_arithmetic = true,
      .int8_dot = true,
      .coherent_access = true,
      .matrix_shape = matrices ? std::array{16, 16, 16} : std::array{0, 0, 0},
      .bf16_matrices = matrices && adapter.architecture >= 80,
      // No later architecture has them, and the limits without dependent launch stand for an earlier one.
      .warpgroups = limits == CudaLimits::Native && adapter.architecture == 90,
      .dependent_launch = adapter.architecture >= kArchitectureWithDependentLaunch &&
                          api.graph_add_dependencies != nullptr && limits != CudaLimits::NoDependentLaunch,
      .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
  };
  // Clocks are in kilohertz, and memory moves data twice in a cycle.
  adapter.info = {
      .id = fmt::format("cuda:{}", index),
      .name = name.data(),
      .kind = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0 ? DeviceKind::Integrated : DeviceKind::Discrete,
      .memory_bytes = static_cast<int64_t>(memory_bytes),
      .features = features_of(adapter),
      .peak_bytes_per_second = 2e3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                               attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8,
      .peak_flops_per_second = 1e3 * attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) *
                               adapter.capabilities.multiprocessors *
                               matrix_flops_per_cycle(adapter.architecture, name.data()),
  };

  try {
    if (adapter.architecture < kOldestArchitecture) {
      fail("it has {}, and the CUDA back end needs 7.5: use Vulkan", adapter.info.features.front());
    }
    adapter.nvrtc = find_nvrtc(api.version / 1000);
    require_architecture(adapter.nvrtc, adapter.architecture);
  } catch (const Error& error) {
    adapter.info.problem = error.what();
  }
  return adapter;
}

}  // namespace rondo::gpu::cuda
