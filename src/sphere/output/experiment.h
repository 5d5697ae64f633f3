#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rondo/sphere_simulation.h"

namespace rondo::sphere {

struct SweepAxis {
  bool operator==(const SweepAxis&) const = default;

  std::string name;
  std::vector<double> values;
};

// What is run, on whatever device: one run, or one for each point of a grid of parameters.
struct Experiment {
  int64_t runs() const;
  // The swept parameters of a run. The last axis changes fastest.
  Values swept(int64_t run) const;

  Model model;
  std::optional<Geometry> geometry;
  int64_t lmax = 63;
  uint32_t seed = 1;
  Values values;  // The parameters that are not swept.
  std::vector<SweepAxis> sweep;
};

// "a = 0.1, b = 0.9".
std::string describe_values(const Values& values, std::string_view separator = ", ");

// Null unless this run of the sweep has stopped.
const BlowUp* find_blow_up(const Snapshot& snapshot, int64_t run);

}  // namespace rondo::sphere
