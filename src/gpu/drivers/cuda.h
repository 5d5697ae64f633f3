#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "gpu/driver.h"

namespace rondo::gpu {

// How much of a device to use. Each of the lesser two turns one feature off.
enum class CudaLimits : uint8_t { Native, NoDependentLaunch, NoMatrices };

// What RONDO_CUDA_LIMITS says: "native" (the default), "no-dependent-launch" or "no-matrices".
CudaLimits default_cuda_limits();

// Device N has the id "cuda:N". Without any, there is one entry, "cuda", whose problem says why.
// RONDO_CUDA_LIBRARY and RONDO_NVRTC_LIBRARY name the libraries, where they are not in the usual places.
std::vector<DeviceInfo> cuda_devices();

// Kernels have one-dimensional workgroups, and take their arguments as one struct. Dispatches run in a chain,
// whatever their `barrier`. With Capabilities::dependent_launch, one may start as soon as the one before has
// run griddepcontrol.launch_dependents, so every kernel must run griddepcontrol.wait before it touches memory
// that any other dispatch writes, or writes memory itself.
std::unique_ptr<Driver> open_cuda(int index, CudaLimits limits = default_cuda_limits());

}  // namespace rondo::gpu
