#pragma once

#include <cuda.h>

#include <string_view>

namespace rondo::gpu::cuda {

// cuda.h defines many of these names as macros for versioned symbols, such as cuMemAlloc_v2. Each has had
// its present version since CUDA 12.0.
// clang-format off
#define RONDO_CUDA_FUNCTIONS(X) \
  X(cuCtxPopCurrent) X(cuCtxPushCurrent) X(cuDeviceGet) X(cuDeviceGetAttribute) X(cuDeviceGetCount) \
  X(cuDeviceGetName) X(cuDevicePrimaryCtxRelease) X(cuDevicePrimaryCtxRetain) X(cuDeviceTotalMem) \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventSynchronize) X(cuFuncGetAttribute) \
  X(cuFuncSetAttribute) X(cuGetErrorString) X(cuGraphAddEventRecordNode) X(cuGraphAddKernelNode) \
  X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphExecDestroy) X(cuGraphInstantiateWithFlags) X(cuGraphLaunch) \
  X(cuGraphUpload) X(cuInit) X(cuMemAlloc) X(cuMemAllocHost) X(cuMemFree) X(cuMemFreeHost) X(cuMemGetInfo) \
  X(cuMemcpyDtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyHtoDAsync) X(cuModuleGetFunction) \
  X(cuModuleLoadData) X(cuModuleUnload) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamQuery) \
  X(cuStreamSynchronize)
// clang-format on

// The functions of NVIDIA's driver.
struct Api {
  // Loads and starts it. Throws Error, saying what to install, unless it finds a device.
  Api();

  // Throws Error unless `result` is success. `action` completes "CUDA failed to".
  void check(CUresult result, std::string_view action) const;

  int version = 0;  // Of CUDA: 12030 is 12.3.
  int device_count = 0;

#define RONDO_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  RONDO_CUDA_FUNCTIONS(RONDO_DECLARE)
#undef RONDO_DECLARE

  // What cuda.h means by these two names depends on its version.
  CUresult (*event_elapsed_time)(float* milliseconds, CUevent start, CUevent end) = nullptr;
  // Null before CUDA 12.3.
  CUresult (*graph_add_dependencies)(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                     const CUgraphEdgeData* edges, size_t count) = nullptr;
};

}  // namespace rondo::gpu::cuda
