#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "base/system.h"
#include "rondo/state.h"
#include "tensor/on_cpu.h"

namespace rondo {

// On the CPU, unless RONDO_DEVICE names another device.
class OnOneDevice : public testing::Test {
 protected:
  OnOneDevice() { Device::set_default(Device::open(environment("RONDO_DEVICE").value_or("cpu"))); }
};

// Each key, with its shape.
inline std::vector<std::string> layout_of(const State& state) {
  std::vector<std::string> layout;
  for (const State::Key& key : state.keys())
    layout.push_back(to_string(key) + to_string(state[key].tensor().shape()));
  return layout;
}

inline Tensor weights_of(const Floats& values) {
  return tensor(values, {std::ssize(values)}).requires_grad_();
}

inline auto are_near(const Floats& expected, float tolerance = 1e-6F) {
  return testing::Pointwise(testing::FloatNear(tolerance), expected);
}

}  // namespace rondo
