#pragma once

#include <string_view>

#include "gpu/backend.h"
#include "gpu/tuning_settings.h"
#include "rondo/device.h"

namespace rondo::test {

// While it lives, a GPU's plans use these settings, written as for RONDO_TUNING.
class Tuned {
 public:
  Tuned(const Device& device, std::string_view settings)
      : backend_(dynamic_cast<gpu::GpuBackend&>(device.backend())), previous_(backend_.tuning()) {
    backend_.set_tuning(gpu::with_settings(previous_, settings, backend_.capabilities()), {});
  }
  ~Tuned() { backend_.set_tuning(previous_, {}); }
  Tuned(const Tuned&) = delete;
  Tuned& operator=(const Tuned&) = delete;

 private:
  gpu::GpuBackend& backend_;
  gpu::Tuning previous_;
};

}  // namespace rondo::test
