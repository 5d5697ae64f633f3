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

// What a Simulation gives to `init`, for calling a Model directly. To differentiate, replace parameters in
// `scalars` by tensors that require gradients. Before each `step`, put the states in `spectra`, and the time
// in `scalars` if the model takes `t`. Each call of `fresh_noise` gives the next field of the seed's.
Arguments make_arguments(const Model& model, const Settings& settings = {});

// A field or a state stopped being finite.
class BlowUp : public Error {
 public:
  BlowUp(int64_t step, std::string field, int64_t run);

  int64_t step;       // The first whose results were not finite, counting from 1. Step 0 is `init`.
  std::string field;  // A state `U` goes by the name of its field `u`, if it has one.
  int64_t run;        // In the batch.
};

// All that changes during a run, on the host. With the same model and settings, it continues exactly.
struct Snapshot {
  int64_t step = 0;
  std::vector<double> time;                          // [batch]
  std::map<std::string, std::vector<float>> states;  // [batch, nlm, 2]
  std::map<std::string, std::vector<float>> fields;  // [batch, nlat, nphi]
  std::vector<BlowUp> blow_ups;                      // The runs of a sweep that have stopped.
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
  // The sum of the parameter `dt` over the steps, or their number if the model has no `dt`.
  double time(int64_t run = 0) const;

  // Waits for the steps. On BlowUp, the simulation stands at the last step that was finite.
  // A sweep does not throw that: the run alone stands at its last finite step, and the others go on.
  void run(int64_t steps);
  // The runs of a sweep that have stopped, in the order of their steps.
  const std::vector<BlowUp>& blow_ups() const;
  // A parameter of the model or of the geometry, from the next step on. Only a constant compiles again. On
  // an error, nothing changes.
  void set(const std::string& name, double value);
  // Runs `init` again, with this seed's noise.
  void restart(uint32_t seed);

  // Copies of what the last `step`, or `init`, returned: [batch, nlat, nphi] and [batch, nlm, 2].
  Tensor field(const std::string& name) const;
  Tensor state(const std::string& name) const;
  Statistics statistics(const std::string& field, int64_t run = 0) const;
  // [3, nlat, nphi]: the points of the surface.
  Tensor points() const;

  Snapshot snapshot() const;
  void restore(const Snapshot& snapshot);

  // The step's operations with their source lines, and the kernels that they became.
  std::string plan() const;
  int64_t dispatches() const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace rondo::sphere
