#pragma once

#include <span>
#include <string>
#include <vector>

#include "gpu/drivers/cuda/context.h"

namespace rondo::gpu::cuda {

struct CudaKernel final : Kernel {
  CudaKernel(const Context& context, std::string_view kernel_name, std::span<const std::byte> cubin,
             KernelShape kernel_shape);

  std::string name;
  KernelShape shape;
  Object<CUmodule> module;
  CUfunction function = nullptr;
};

// A chain of dispatches that is ready to launch, with the modules that it runs.
class Graph {
 public:
  // `stamps` is empty, or has an event to record before the first dispatch and one after each.
  Graph(const Context& context, std::span<const Dispatch> dispatches,
        std::span<const Object<CUevent>> stamps = {});

  // Null if there is nothing to run.
  CUgraphExec get() const { return executable_.get(); }

 private:
  std::vector<Object<CUmodule>> modules_;
  Object<CUgraphExec> executable_;
};

}  // namespace rondo::gpu::cuda
