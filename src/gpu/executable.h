#pragma once

#include <memory>
#include <vector>

#include "gpu/kernel_cache.h"
#include "gpu/memory.h"
#include "gpu/tuning.h"
#include "plan/backend.h"

namespace rondo::gpu {

// What an executable borrows from its back end.
struct Resources {
  Driver& driver;
  Allocator& allocator;
  KernelCache& kernels;
  const Target& target;
  Tuning tuning;
};

// Generates, compiles and records a plan's kernels.
std::unique_ptr<Executable> record_plan(const Resources& resources, const Plan& plan,
                                        std::vector<Binding> bindings);

}  // namespace rondo::gpu
