#include "gpu/drivers/cuda.h"

#include "base/fail.h"
#include "base/system.h"

#if RONDO_HAS_CUDA
#include "gpu/drivers/cuda/driver.h"
#endif

namespace rondo::gpu {
namespace {

DeviceInfo unavailable(std::string problem) {
  return {.id = "cuda", .name = "CUDA", .kind = DeviceKind::Software, .problem = std::move(problem)};
}

}  // namespace

CudaLimits default_cuda_limits() {
  const std::string chosen = environment("RONDO_CUDA_LIMITS").value_or("native");
  if (chosen == "native") return CudaLimits::Native;
  if (chosen == "no-dependent-launch") return CudaLimits::NoDependentLaunch;
  if (chosen == "no-matrices") return CudaLimits::NoMatrices;
  fail("RONDO_CUDA_LIMITS must be native, no-dependent-launch or no-matrices, not '{}'", chosen);
}

#if RONDO_HAS_CUDA

std::vector<DeviceInfo> cuda_devices() {
  const CudaLimits limits = default_cuda_limits();
  try {
    const cuda::Api api;
    std::vector<DeviceInfo> devices;
    devices.reserve(api.device_count);
    for (int index = 0; index < api.device_count; ++index) {
      devices.push_back(cuda::inspect_adapter(api, index, limits).info);
    }
    return devices;
  } catch (const Error& error) {
    return {unavailable(error.what())};
  }
}

std::unique_ptr<Driver> open_cuda(int index, CudaLimits limits) {
  const cuda::Api api;
  if (index < 0 || index >= api.device_count) {
    fail("there is no device cuda:{}; the last is cuda:{}", index, api.device_count - 1);
  }
  cuda::Adapter adapter = cuda::inspect_adapter(api, index, limits);
  const DeviceInfo& info = adapter.info;
  if (!info.problem.empty()) fail("cannot use {} ({}): {}", info.id, info.name, info.problem);
  return cuda::make_driver(api, std::move(adapter));
}

#else

std::vector<DeviceInfo> cuda_devices() {
  return {unavailable("this build of Rondo lacks it: build again with the headers of CUDA 12.3 or later")};
}

std::unique_ptr<Driver> open_cuda(int index, CudaLimits /*limits*/) {
  fail("cannot use cuda:{}: {}", index, cuda_devices().front().problem);
}

#endif

}  // namespace rondo::gpu
