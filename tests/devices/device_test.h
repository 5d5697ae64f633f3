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
  // With `deals`, a software renderer deals the cases out among its devices other than native Vulkan, unless
  // RONDO_ALL_KERNELS is set.
  explicit DeviceTest(bool deals = false) : deals_(deals) {}

  void SetUp() override;
  void TearDown() override;

  // Whether to skip a test that a software renderer runs, whole, only at `limits`.
  bool leaves_to(gpu::VulkanLimits limits);

  // Both run the case eagerly and compiled. A software renderer takes seconds over each kernel, so there a
  // sweep is only eager, and a check runs one way natively, and the other way at the least limits.
  void check(const Case& test_case);
  void sweep(const Case& test_case);
  void compiled(const Case& test_case);
  // A sweep whose cases each need a kernel of their own. A software renderer runs every other one natively,
  // and the rest at the least limits.
  void share(const Case& test_case);

  const Device& device() const { return *device_; }
  void retarget(const Target& target) { device_ = with_target(*device_, target); }
  Tensor upload(const Input& input) const;

  bool is_software() const { return device().info().kind == DeviceKind::Software; }
  bool is_gpu() const { return device().info().kind <= DeviceKind::Integrated; }

  Random random_;

 private:
  enum class Modes : uint8_t { Eager, Compiled, Both };

  void run(const Case& test_case, Modes modes);

  // What a software renderer does with a case here.
  struct Turn {
    bool is_dealt;     // If cases are dealt out, it runs here.
    bool is_shared;    // `share` runs it here.
    bool is_compiled;  // `check` runs it compiled, and not eagerly.
  };

  Turn next_turn();

  bool deals_;
  bool has_run_ = false;
  size_t turns_ = 0;
  std::optional<Device> device_;
};

// Instantiates the tests of `Suite`, as Suite.Test/DEVICE.
#define ON_EVERY_DEVICE(Suite, also_without_matrices)                                       \
  class Suite : public DeviceTest {                                                         \
   protected:                                                                               \
    Suite() : DeviceTest(true) {}                                                           \
  };                                                                                        \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(test_devices(also_without_matrices)), \
                           testing::PrintToStringParamName())

}  // namespace rondo::test
