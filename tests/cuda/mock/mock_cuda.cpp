#include "mock_cuda.h"

#include <cuda.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

using rondo::test::mock_cuda;
using rondo::test::MockCuda;

MockCuda& rondo::test::mock_cuda() {
  static MockCuda& lasting = *new MockCuda;
  return lasting;
}

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// readability-named-parameter)

struct CUstream_st {};
struct CUevent_st {
  int64_t position = 0;  // In the queue.
};
struct CUfunc_st {
  std::string name;
  unsigned dynamic_shared_bytes = 48 << 10;
};
struct CUmod_st {
  CUfunc_st function;
};
struct CUgraphNode_st {
  MockCuda::Launch launch;
  CUevent event = nullptr;
};
struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};
struct CUgraphExec_st : CUgraph_st {};

namespace {

thread_local int contexts = 0;
std::mutex counting;
auto& queue = *new std::deque<std::function<void()>>;
auto& allocations = *new std::map<CUdeviceptr, int64_t>;
int64_t finished = 0;

int64_t queued() { return finished + std::ssize(queue); }

void run_until(int64_t position) {
  for (; finished < position; ++finished) {
    queue.front()();
    queue.pop_front();
  }
}

CUresult status() {
  if (contexts == 0) return CUDA_ERROR_INVALID_CONTEXT;
  return mock_cuda().faulted ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

template <typename T, typename Value>
CUresult answer(T* to, Value value) {
  *to = value;
  return CUDA_SUCCESS;
}

template <typename T>
CUresult create(T** to, T object = {}) {
  if (status() != CUDA_SUCCESS) return status();
  const std::scoped_lock lock(counting);
  ++mock_cuda().live_objects;
  return answer(to, new T(std::move(object)));
}

template <typename T>
CUresult destroy(T* object) {
  const std::scoped_lock lock(counting);
  mock_cuda().live_objects -= contexts > 0 ? 1 : 0;
  delete object;
  return status();
}

void expect_idle() { mock_cuda().destroyed_while_queued += queue.empty() ? 0 : 1; }

void* host(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);
}  // NOLINT(performance-no-int-to-ptr)

CUresult queue_copy(void* to, const void* from, size_t bytes) {
  if (status() == CUDA_SUCCESS) queue.emplace_back([=] { std::memcpy(to, from, bytes); });
  return status();
}

}  // namespace

CUresult cuInit(unsigned) { return mock_cuda().devices > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuDriverGetVersion(int* version) { return answer(version, mock_cuda().version); }
CUresult cuGetErrorString(CUresult error, const char** text) {
  return answer(text, error == CUDA_ERROR_ILLEGAL_ADDRESS ? "an illegal memory access" : "a wrong call");
}

CUresult cuDeviceGetCount(int* count) { return answer(count, mock_cuda().devices); }
CUresult cuDeviceGet(CUdevice* device, int index) { return answer(device, index); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return answer(bytes, mock_cuda().memory_bytes); }
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::strncpy(name, "Mock H100", size);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return answer(value, mock_cuda().architecture / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return answer(value, mock_cuda().architecture % 10);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return answer(value, 1024);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return answer(value, 48 << 10);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return answer(value, 227 << 10);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return answer(value, 228 << 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return answer(value, 132);
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
      return answer(value, 1'830'000);
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
      return answer(value, 2'619'000);
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return answer(value, 5120);
    default:
      return answer(value, 0);
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return answer(context, reinterpret_cast<CUcontext>(&mock_cuda()));
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) { return answer(&contexts, contexts + 1); }
CUresult cuCtxPopCurrent(CUcontext*) { return answer(&contexts, contexts - 1); }

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = mock_cuda().memory_bytes;
  *free = *total - mock_cuda().allocated_bytes;
  return status();
}
CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  const auto bytes = static_cast<int64_t>(size);
  if (status() != CUDA_SUCCESS) return status();
  if (mock_cuda().allocated_bytes + bytes > mock_cuda().memory_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  *address = reinterpret_cast<CUdeviceptr>(std::calloc(size, 1));
  mock_cuda().allocated_bytes += allocations[*address] = bytes;
  return CUDA_SUCCESS;
}
CUresult cuMemFree(CUdeviceptr address) {
  expect_idle();
  mock_cuda().allocated_bytes -= allocations.extract(address).mapped();
  std::free(host(address));
  return status();
}
CUresult cuMemAllocHost(void** memory, size_t bytes) {
  return status() != CUDA_SUCCESS ? status() : answer(memory, std::malloc(bytes));
}
CUresult cuMemFreeHost(void* memory) {
  std::free(memory);
  return status();
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream) {
  return queue_copy(host(to), from, bytes);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream) {
  return queue_copy(to, host(from), bytes);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream) {
  return queue_copy(host(to), host(from), bytes);
}

CUresult cuStreamCreate(CUstream* stream, unsigned) { return create(stream); }
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }
CUresult cuStreamQuery(CUstream) { return queue.empty() ? status() : CUDA_ERROR_NOT_READY; }
CUresult cuStreamSynchronize(CUstream) {
  run_until(queued());
  return status();
}

CUresult cuEventCreate(CUevent* event, unsigned) { return create(event); }
CUresult cuEventDestroy(CUevent event) { return destroy(event); }
CUresult cuEventRecord(CUevent event, CUstream) {
  event->position = queued();
  return status();
}
CUresult cuEventSynchronize(CUevent event) {
  run_until(event->position);
  return status();
}
// Each kernel takes a millisecond.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  if (end->position > finished) return CUDA_ERROR_NOT_READY;
  return answer(milliseconds, end->position - start->position);
}

CUresult cuModuleLoadData(CUmodule* module, const void* cubin) {
  if (std::memcmp(cubin, "\177ELF", 4) != 0) return CUDA_ERROR_INVALID_IMAGE;
  return create(module);
}
CUresult cuModuleUnload(CUmodule module) { return destroy(module); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  module->function.name = name;
  return answer(function, &module->function);
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute, CUfunction) { return answer(value, 0); }
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) function->dynamic_shared_bytes = value;
  return status();
}

CUresult cuGraphCreate(CUgraph* graph, unsigned) { return create(graph); }
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t dependencies,
                              const CUDA_KERNEL_NODE_PARAMS* kernel) {
  const unsigned workgroups = kernel->gridDimX * kernel->gridDimY * kernel->gridDimZ;
  if (workgroups == 0 || kernel->sharedMemBytes > kernel->func->dynamic_shared_bytes)
    return CUDA_ERROR_INVALID_VALUE;
  graph->nodes.push_back(
      {{kernel->func->name, workgroups, kernel->blockDimX, kernel->sharedMemBytes,
        *static_cast<uint32_t*>(kernel->kernelParams[0]), dependencies > 0 ? "full" : "none"}});
  return answer(node, &graph->nodes.back());
}
CUresult cuGraphAddEventRecordNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                                   CUevent event) {
  graph->nodes.push_back({.event = event});
  return answer(node, &graph->nodes.back());
}
extern "C" CUresult cuGraphAddDependencies_v2(CUgraph, const CUgraphNode* from, const CUgraphNode* to,
                                              const CUgraphEdgeData* edge, size_t) {
  const bool valid = (*from)->event == nullptr && (*to)->launch.edge == "none" &&
                     edge->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC &&
                     edge->from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC && edge->to_port == 0;
  return valid ? answer(&(*to)->launch.edge, "programmatic") : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return create(executable, {*graph});
}
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  expect_idle();
  return destroy(executable);
}
CUresult cuGraphUpload(CUgraphExec, CUstream) { return status(); }
CUresult cuGraphLaunch(CUgraphExec executable, CUstream) {
  if (status() != CUDA_SUCCESS) return status();
  for (const CUgraphNode_st& node : executable->nodes) {
    if (node.event != nullptr) {
      node.event->position = queued();
    } else {
      queue.emplace_back([launch = node.launch] { mock_cuda().launches.push_back(launch); });
    }
  }
  return CUDA_SUCCESS;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name,
// readability-named-parameter)
