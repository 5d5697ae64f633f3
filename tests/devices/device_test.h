#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "devices/devices.h"
#include "devices/inputs.h"
#include "reference/number.h"
#include "rondo/ops.h"
#include "rondo/program.h"

namespace rondo::test {

using reference::kInfinity;
using reference::kNan;
using enum DType;

using Tensors = std::vector<Tensor>;
using In = const Tensors&;

struct Case {
  std::string name;
  std::vector<Input> inputs;
  std::function<Tensors(In)> function;  // It may change its inputs, which are compared as well.
  std::vector<std::string> row_names;   // For messages, if the first axis of the results tells things apart.
  // The share of each result that the reference must pin down, or the comparison would say little.
  double decided_share = 0.75;
};

// Compares a device with the reference. RONDO_DEBUG=3 prints the plans, and 4 the kernels too.
class DeviceTest : public testing::TestWithParam<TestDevice> {
 protected:
  void SetUp() override;

  // Runs the case eagerly, and then compiled.
  void check(const Case& test_case);
  // The same, but only eagerly on a software renderer, where each size would cost a slow compilation.
  void sweep(const Case& test_case);

  const Device& device() const { return *device_; }
  void retarget(const Target& target) { device_ = with_target(*device_, target); }
  Tensor upload(const Input& input) const;

  bool is_software() const { return device().info().kind == DeviceKind::Software; }
  bool is_gpu() const { return device().info().kind <= DeviceKind::Integrated; }

  Random random_;

 private:
  void run(const Case& test_case, bool also_compiled);

  std::optional<Device> device_;
};

// Instantiates the tests of `Suite`, as Suite.Test/DEVICE.
#define ON_EVERY_DEVICE(Suite, also_without_matrices)                                       \
  class Suite : public DeviceTest {};                                                       \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(test_devices(also_without_matrices)), \
                           testing::PrintToStringParamName())

}  // namespace rondo::test
