#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/system.h"
#include "rondo/device.h"

namespace rondo::test {

// The CPU and every real GPU, and software renderers if they are asked for.
inline std::vector<std::string> device_ids(bool also_software) {
  std::vector<std::string> ids;
  for (const DeviceInfo& info : list_devices()) {
    if (info.problem.empty() && (also_software || info.kind != DeviceKind::Software)) ids.push_back(info.id);
  }
  return ids;
}

// Ends a test's name, by which scripts/check chooses cases: "cpu", "vulkan0".
inline std::string name_of_device(const testing::TestParamInfo<std::string>& info) {
  std::string name = info.param;
  std::erase(name, ':');
  return name;
}

// WebGPU on a software renderer, which takes a minute over a model's kernels. Tests of the logic above the
// driver leave it to Vulkan, unless RONDO_ALL_KERNELS is set.
inline bool is_second_renderer(const DeviceInfo& device) {
  return device.kind == DeviceKind::Software && device.id.starts_with("webgpu") &&
         !environment("RONDO_ALL_KERNELS");
}

}  // namespace rondo::test
