#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rondo/sphere_model.h"

namespace rondo::sphere {

struct Settings {
  int64_t lmax = 63;
  uint32_t seed = 1;
  Values values;  // In place of the model's and the geometry's defaults.
  // A batch of runs from the same noise. Each list has a value for each run.
  std::map<std::string, std::vector<double>> sweep;
  std::optional<Geometry> geometry;  // By default the unit sphere.
  Device device = Device::get_default();
};

// A field or a state stopped being finite.
class BlowUp : public Error {
 public:
  BlowUp(int64_t step, std::string field, int64_t run);

  int64_t step;
  std::string field;
  int64_t run;  // In the batch.
};

// All that changes during a run, on the host. With the same model and settings, it continues exactly.
struct Snapshot {
  int64_t step = 0;
  std::vector<double> time;                          // [batch]
  std::map<std::string, std::vector<float>> states;  // [batch, nlm, 2]
  std::map<std::string, std::vector<float>> fields;  // [batch, nlat, nphi]
};

struct Statistics {
  double min = 0;
  double max = 0;
  double mean = 0;  // Weighted by area.
};

// A model's step as one recorded plan, with its state on the device.
class Simulation {
 public:
  // Runs `init`. What would not fit on the device is refused before anything is allocated.
  explicit Simulation(Model model, Settings settings = {});

  const Model& model() const;
  const Grid& grid() const;
  // With the value of every parameter that is not swept.
  const Settings& settings() const;
  int64_t batch() const;
  int64_t step() const;
  double time(int64_t run = 0) const;

  // Waits for the steps. On BlowUp, the simulation stands at the last step that was finite.
  void run(int64_t steps);
  // Takes effect from the next step. Only a constant, or a geometry's parameter, compiles again.
  void set(const std::string& name, double value);
  // Runs `init` again, with this seed's noise.
  void restart(uint32_t seed);

  // As the last `step`, or `init`, returned them: [batch, nlat, nphi] and [batch, nlm, 2].
  Tensor field(const std::string& name) const;
  Tensor state(const std::string& name) const;
  Statistics statistics(const std::string& field, int64_t run = 0) const;
  // [3, nlat, nphi]: the points of the surface.
  Tensor points() const;

  Snapshot snapshot() const;
  void restore(const Snapshot& snapshot);

  // The step's kernels, each with the source lines that it covers.
  std::string plan() const;
  int64_t dispatches() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace rondo::sphere
