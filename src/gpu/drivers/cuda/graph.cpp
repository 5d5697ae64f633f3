#include "gpu/drivers/cuda/graph.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/log.h"

namespace rondo::gpu::cuda {
namespace {

// A multiprocessor divides one store between shared memory and its cache, and must be idle to move the line.
// So kernels overlap only if they agree on it. This is the percentage of the most shared memory that they ask
// for. On an H100, 25 decodes equally fast.
constexpr int kCarveoutPercent = 50;

// A kernel that fits fewer workgroups than this in the common share is left to the driver's choice.
constexpr int kWorkgroupsInCarveout = 3;

// Builds a graph in which each node depends on the one before.
class Chain {
 public:
  explicit Chain(const Context& context) : context_(context) {
    CUgraph graph = nullptr;
    context.check(context.cuGraphCreate(&graph, 0), "create a graph");
    graph_ = context.own(graph, context.cuGraphDestroy);
  }

  void add_stamp(CUevent event) {
    CUgraphNode node = nullptr;
    context_.check(
        context_.cuGraphAddEventRecordNode(&node, graph_.get(), last_ != nullptr ? &last_ : nullptr,
                                           last_ != nullptr ? 1 : 0, event),
        "record a timestamp");
    last_ = node;
    last_is_kernel_ = false;
  }

  void add_kernel(const CudaKernel& kernel, const Dispatch& dispatch) {
    // The driver copies as many bytes as the kernel declares.
    std::vector<uint32_t> arguments = dispatch.arguments;
    arguments.resize(context_.adapter.capabilities.argument_bytes / 4);
    std::array<void*, 1> parameters = {arguments.data()};
    const CUDA_KERNEL_NODE_PARAMS description = {
        .func = kernel.function,
        .gridDimX = dispatch.workgroups[0],
        .gridDimY = dispatch.workgroups[1],
        .gridDimZ = dispatch.workgroups[2],
        .blockDimX = static_cast<unsigned>(kernel.shape.threads),
        .blockDimY = 1,
        .blockDimZ = 1,
        .sharedMemBytes = static_cast<unsigned>(kernel.shape.dynamic_shared_bytes),
        .kernelParams = parameters.data()};

    // Only an edge between two kernels can be programmatic.
    const bool early = last_is_kernel_ && context_.adapter.capabilities.dependent_launch;
    const bool waits = last_ != nullptr && !early;
    CUgraphNode node = nullptr;
    context_.check(context_.cuGraphAddKernelNode(&node, graph_.get(), waits ? &last_ : nullptr, waits ? 1 : 0,
                                                 &description),
                   "record the kernel " + kernel.name);
    if (early) {
      const CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                    .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
      context_.check(context_.graph_add_dependencies(graph_.get(), &last_, &node, &edge, 1),
                     "record a dependent launch");
    }
    last_ = node;
    last_is_kernel_ = true;
  }

  Object<CUgraphExec> instantiate() const {
    if (last_ == nullptr) return nullptr;
    CUgraphExec executable = nullptr;
    context_.check(context_.cuGraphInstantiateWithFlags(&executable, graph_.get(), 0), "instantiate a graph");
    return context_.own(executable, context_.cuGraphExecDestroy);
  }

 private:
  const Context& context_;
  Object<CUgraph> graph_;
  CUgraphNode last_ = nullptr;
  bool last_is_kernel_ = false;
};

void require_within_limits(const Adapter& adapter, const CudaKernel& kernel, const Dispatch& dispatch) {
  const auto [x, y, z] = dispatch.workgroups;
  if (std::max({x, y, z}) > adapter.capabilities.max_workgroups) {
    fail("the kernel {} needs {} by {} by {} workgroups, and {} allows {} on each axis", kernel.name, x, y, z,
         adapter.info.name, adapter.capabilities.max_workgroups);
  }
  if (const int64_t bytes = std::ssize(dispatch.arguments) * 4; bytes > adapter.capabilities.argument_bytes) {
    fail("the kernel {} has {} bytes of arguments, and {} allows {}", kernel.name, bytes, adapter.info.name,
         adapter.capabilities.argument_bytes);
  }
}

}  // namespace

CudaKernel::CudaKernel(const Context& context, std::string_view kernel_name, std::span<const std::byte> cubin,
                       KernelShape kernel_shape)
    : name(kernel_name), shape(kernel_shape) {
  const std::string action = "load the kernel " + name;
  CUmodule loaded = nullptr;
  context.check(context.cuModuleLoadData(&loaded, cubin.data()), action);
  module = context.own(loaded, context.cuModuleUnload);
  context.check(context.cuModuleGetFunction(&function, loaded, entry_name(name).c_str()), action);
  const auto attribute = [&](CUfunction_attribute which) {
    int value = 0;
    context.check(context.cuFuncGetAttribute(&value, which, function), action);
    return value;
  };

  const Adapter& adapter = context.adapter;
  const int shared_bytes = attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) + shape.dynamic_shared_bytes;
  if (shared_bytes > adapter.capabilities.dynamic_shared_bytes) {
    fail("the kernel {} needs {} bytes of shared memory, and {} allows {}", name, shared_bytes,
         adapter.info.name, adapter.capabilities.dynamic_shared_bytes);
  }
  if (shape.dynamic_shared_bytes > 0) {
    context.check(context.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                             shape.dynamic_shared_bytes),
                  action);
  }
  if (adapter.capabilities.dependent_launch &&
      shared_bytes * std::max(shape.resident, kWorkgroupsInCarveout) <
          adapter.multiprocessor_shared_bytes / 100 * kCarveoutPercent) {
    context.check(context.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                             kCarveoutPercent),
                  action);
  }
  debug(Debug::Timings, "loaded {}: {} threads, {} registers, {} bytes of local and {} of shared memory",
        name, shape.threads, attribute(CU_FUNC_ATTRIBUTE_NUM_REGS),
        attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES), shared_bytes);
}

Graph::Graph(const Context& context, std::span<const Dispatch> dispatches,
             std::span<const Object<CUevent>> stamps) {
  Chain chain(context);
  if (!stamps.empty()) chain.add_stamp(stamps[0].get());
  for (size_t i = 0; i < dispatches.size(); ++i) {
    const Dispatch& dispatch = dispatches[i];
    const auto& kernel = *static_cast<const CudaKernel*>(dispatch.kernel);
    require_within_limits(context.adapter, kernel, dispatch);
    // CUDA refuses an empty grid.
    if (std::ranges::min(dispatch.workgroups) > 0) {
      chain.add_kernel(kernel, dispatch);
      modules_.push_back(kernel.module);
    }
    if (!stamps.empty()) chain.add_stamp(stamps[i + 1].get());
  }
  executable_ = chain.instantiate();
}

}  // namespace rondo::gpu::cuda
