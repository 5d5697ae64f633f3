#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <string>
#include <utility>
#include <vector>

#include "rondo/sphere_simulation.h"
#include "support/renderers.h"

namespace rondo::sphere::simulations {

inline Source example_file(const std::string& name) {
  return Source::read(std::string(RONDO_SPHERE_EXAMPLES) + "/" + name + ".m");
}

inline Model example(const std::string& name) { return Model(example_file(name)); }
inline Geometry shape(const std::string& name) { return Geometry(example_file("shapes/" + name)); }

// A model of one species that starts from `noise`. `body` turns U into the next state.
inline Model stepping(const std::string& arguments, const std::string& body) {
  return Model({"test.m",
                "function [U, u] = init(noise)\n  U = analys(noise);\n  u = synth(U);\nend\n"
                "function [U, u] = step(U, " +
                    arguments + ")\n  u = synth(U);\n  " + body + "\nend\n"});
}

class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  static Device device() { return Device::open(GetParam()); }

  static Settings at(int64_t lmax, Values values = {}) {
    return {.lmax = lmax, .values = std::move(values), .device = device()};
  }
};

#define SIMULATE_ON_DEVICES(Suite, also_software) \
  class Suite : public OnDevice {};               \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(test::device_ids(also_software)), test::name_of_device)

struct Mode {
  int64_t l;
  int64_t m;
  std::complex<double> value;
};

inline void set_state(Simulation& simulation, const std::string& name, const std::vector<Mode>& modes) {
  Snapshot snapshot = simulation.snapshot();
  std::vector<float>& state = snapshot.states.at(name);
  std::ranges::fill(state, 0);
  for (const Mode& mode : modes) {
    const int64_t index = simulation.grid().index(mode.l, mode.m);
    state[2 * index] = static_cast<float>(mode.value.real());
    state[2 * index + 1] = static_cast<float>(mode.value.imag());
  }
  simulation.restore(snapshot);
}

inline std::complex<double> coefficient(const Simulation& simulation, const std::string& name, int64_t l,
                                        int64_t m) {
  const std::vector<float> state = simulation.state(name).to_vector();
  const int64_t index = simulation.grid().index(l, m);
  return {state[2 * index], state[2 * index + 1]};
}

// NaN if any difference is.
inline double largest_difference(const Tensor& a, const Tensor& b) {
  const std::vector<float> x = a.to_vector();
  const std::vector<float> y = b.to_vector();
  EXPECT_EQ(x.size(), y.size());
  double largest = 0;
  for (size_t i = 0; i < std::min(x.size(), y.size()); ++i) {
    const double difference = std::abs(double{x[i]} - y[i]);
    if (std::isnan(difference)) return difference;
    largest = std::max(largest, difference);
  }
  return largest;
}

}  // namespace rondo::sphere::simulations
