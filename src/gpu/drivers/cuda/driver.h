#pragma once

#include <memory>

#include "gpu/drivers/cuda/adapter.h"

namespace rondo::gpu::cuda {

std::unique_ptr<Driver> make_driver(const Api& api, Adapter adapter);

}  // namespace rondo::gpu::cuda
