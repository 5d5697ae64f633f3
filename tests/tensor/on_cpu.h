#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "rondo/error.h"
#include "rondo/ops.h"
#include "rondo/program.h"
#include "support/error_of.h"

namespace rondo {

// These tests are about meaning, which is the same on every device.
class OnCpu : public testing::Test {
 protected:
  OnCpu() { Device::set_default(Device::open("cpu")); }

  // 0, 1, 2 and so on, in memory.
  static Tensor counting(const Shape& shape) {
    return tensor(arange(numel(shape), DType::F32).to_vector(), shape);
  }
};

using Floats = std::vector<float>;

#define EXPECT_ERROR(expression, text) \
  EXPECT_THAT(test::error_of([&] { expression; }), testing::HasSubstr(text))

}  // namespace rondo
