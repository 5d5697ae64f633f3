#pragma once

#include "gpu/drivers/cuda.h"
#include "gpu/drivers/cuda/api.h"
#include "gpu/drivers/cuda/nvrtc.h"

namespace rondo::gpu::cuda {

// What is known of a device before it is opened.
struct Adapter {
  CUdevice device = 0;
  DeviceInfo info;
  Capabilities capabilities;
  int architecture = 0;  // Ten times the compute capability.
  int multiprocessor_shared_bytes = 0;
  NvrtcLibrary nvrtc;
};

Adapter inspect_adapter(const Api& api, int index, CudaLimits limits);

}  // namespace rondo::gpu::cuda
