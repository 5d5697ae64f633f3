#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/fail.h"
#include "rondo/sphere_simulation.h"
#include "sphere/simulation/checkpoint.h"
#include "sphere/simulation/inputs.h"
#include "sphere/simulation/settings.h"
#include "sphere/simulation/stepper.h"
#include "sphere/simulation/surface.h"

namespace rondo::sphere {
namespace {

using NamedTensors = std::map<std::string, Tensor>;
using NamedValues = std::map<std::string, std::vector<float>>;
using Stops = std::map<int64_t, int64_t>;  // From a run to the step at which it blew up.

// The steps between two looks for a blow-up cover about this many points, within these bounds. That is long
// enough to hide the look, and short enough that little is computed after a blow-up.
constexpr int64_t kPointsPerLook = int64_t{1} << 25;
constexpr int64_t kFewestStepsPerLook = 32;

constexpr int64_t kMostStepsOfRun = int64_t{1} << 53;  // Time is counted in f64.

Grid grid_that_fits(const Model& model, const Settings& settings) {
  Grid grid(settings.lmax, model.degree());
  check_capacity(model, settings, grid);
  return grid;
}

Outputs allocate_outputs(const Model& model, const Settings& settings, const Grid& grid) {
  const auto make = [&](int64_t rows, int64_t columns) {
    Shape shape = batch_axes(settings);
    shape.push_back(rows);
    shape.push_back(columns);
    return empty(shape, DType::F32, settings.device);
  };
  Outputs outputs;
  for (const std::string& name : model.states()) outputs.states[name] = make(grid.nlm(), 2);
  for (const std::string& name : model.fields()) outputs.fields[name] = make(grid.nlat(), grid.nphi());
  return outputs;
}

template <typename Map>
std::string joined_keys(const Map& map) {
  std::string text;
  for (const auto& [name, value] : map) text += (text.empty() ? "" : ", ") + name;
  return text.empty() ? "none" : text;
}

const Tensor& output_named(const NamedTensors& tensors, std::string_view kind, const std::string& name) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) fail("the model has no {} '{}'; it has {}", kind, name, joined_keys(tensors));
  return found->second;
}

Stops stops_of(const std::vector<BlowUp>& blow_ups) {
  Stops stops;
  for (const BlowUp& blow_up : blow_ups) stops.emplace(blow_up.run, blow_up.step);
  return stops;
}

Tensor with_batch_axis(const Tensor& x) { return x.reshape({-1, x.size(-2), x.size(-1)}); }

void check_saved_values(const NamedValues& saved, const NamedTensors& live, std::string_view kind) {
  if (joined_keys(saved) != joined_keys(live))
    fail("restore: the snapshot's {}s are {}, but the model's are {}", kind, joined_keys(saved),
         joined_keys(live));
  for (const auto& [name, x] : live) {
    if (std::ssize(saved.at(name)) != x.numel()) {
      fail("restore: the snapshot's {} '{}' has {} values, but this simulation's is {}", kind, name,
           saved.at(name).size(), to_string(x.shape()));
    }
  }
}

}  // namespace

BlowUp::BlowUp(int64_t at_step, std::string name, int64_t in_run)
    : Error(at_step == 0 ? fmt::format("the field '{}' is not finite at step 0, as init returned it", name)
                         : fmt::format("the run blew up at step {}: the field '{}' is no longer finite",
                                       at_step, name)),
      step(at_step),
      field(std::move(name)),
      run(in_run) {}

class Simulation::State {
 public:
  State(Model given_model, Settings given_settings)
      : model(std::move(given_model)),
        settings(with_defaults(model, std::move(given_settings))),
        runs(count_runs(settings)),
        grid(grid_that_fits(model, settings)),
        surface(grid, settings),
        live(allocate_outputs(model, settings, grid)),
        checkpoint_(live, runs),
        origins_(runs) {
    restart(settings.seed);
  }

  void restart(uint32_t seed) {
    Settings next = settings;
    next.seed = seed;
    const Arguments arguments = bind_inputs(model, next, grid, surface);
    const Outputs first = model.init(arguments);
    auto next_stepper = std::make_unique<Stepper>(model, next, arguments, live);
    for (const auto& [name, state] : live.states) state.copy_(first.states.at(name));
    for (const auto& [name, field] : live.fields) field.copy_(first.fields.at(name));
    std::vector<BlowUp> found = checkpoint_.inspect(0);
    if (!found.empty() && settings.sweep.empty()) {
      checkpoint_.load();
      throw BlowUp(found[0]);
    }
    settings = std::move(next);
    stepper = std::move(next_stepper);
    stand_at(0, std::vector<double>(runs), std::move(found));
  }

  void restore(const Snapshot& snapshot) {
    check(snapshot);
    for (const auto& [name, state] : live.states) state.write(snapshot.states.at(name));
    for (const auto& [name, field] : live.fields) field.write(snapshot.fields.at(name));
    const Stops saved = stops_of(snapshot.blow_ups);
    for (const BlowUp& found : checkpoint_.inspect(snapshot.step)) {
      if (saved.contains(found.run)) continue;
      checkpoint_.load();
      fail("restore: the snapshot's '{}' is not finite", found.field);
    }
    stand_at(snapshot.step, snapshot.time, snapshot.blow_ups);
  }

  // A stride that ends in a blow-up is taken back and halved, until it is the one step that caused it.
  void run(int64_t steps) {
    if (steps < 0 || steps > kMostStepsOfRun - step)
      fail("run: the count is {}, but must be from 0 to {}", steps, kMostStepsOfRun - step);
    const int64_t end = step + steps;
    const int64_t longest =
        std::clamp(kPointsPerLook / (runs * grid.npts()), kFewestStepsPerLook, Stepper::kMostSteps);
    int64_t stride = longest;
    while (step < end && std::ssize(blow_ups) < runs) {
      const int64_t count = std::min(stride, end - step);
      stepper->run(step, count, [&](int64_t run, int64_t done) { return time_after(run, done); });
      std::vector<BlowUp> found = checkpoint_.inspect(step + count);
      std::erase_if(found, [&](const BlowUp& blow_up) { return stops_.contains(blow_up.run); });
      if (!found.empty() && (count > 1 || settings.sweep.empty())) {
        checkpoint_.load();
        if (count == 1) throw BlowUp(found[0]);
        stride = count / 2;
        continue;
      }
      blow_ups.insert(blow_ups.end(), found.begin(), found.end());
      stops_.merge(stops_of(found));
      checkpoint_.load(blow_ups);
      checkpoint_.save();
      step += count;
      stride = std::min(2 * stride, longest);
    }
    step = end;
  }

  void set(const std::string& name, double value) {
    const ParameterRole role = role_of(model, settings, name);
    if (settings.sweep.contains(name)) fail("set: '{}' is swept, so each run has its own value", name);
    check_parameter_value(name, value);
    if (settings.values.at(name) == value) return;
    const std::vector<double> now = times();
    if (role == ParameterRole::Scalar) {
      stepper->set(name, value);
    } else {
      Settings next = settings;
      next.values[name] = value;
      Surface next_surface = role == ParameterRole::Shape ? Surface(grid, next) : surface;
      stepper = std::make_unique<Stepper>(model, next, bind_inputs(model, next, grid, next_surface), live);
      surface = std::move(next_surface);
    }
    settings.values[name] = value;
    if (name == "dt") set_times(now);
  }

  std::vector<double> times() const {
    std::vector<double> all(runs);
    for (int64_t run = 0; run < runs; ++run) all[run] = time(run);
    return all;
  }

  double time(int64_t run) const { return time_after(run, steps_of(run)); }

  void check_run(std::string_view op, int64_t run) const {
    if (run < 0 || run >= runs) fail("{}: there is no run {} in a batch of {}", op, run, runs);
  }

  const Model model;
  Settings settings;
  const int64_t runs;
  const Grid grid;
  Surface surface;
  const Outputs live;
  std::unique_ptr<Stepper> stepper;
  int64_t step = 0;
  std::vector<BlowUp> blow_ups;

 private:
  void check(const Snapshot& snapshot) const {
    if (snapshot.step < 0 || snapshot.step > kMostStepsOfRun)
      fail("restore: the snapshot's step is {}, but must be from 0 to {}", snapshot.step, kMostStepsOfRun);
    if (std::ssize(snapshot.time) != runs)
      fail("restore: the snapshot has {} runs, but this simulation has {}", snapshot.time.size(), runs);
    if (!std::ranges::all_of(snapshot.time, [](double time) { return std::isfinite(time); }))
      fail("restore: the snapshot's time is not finite");
    check_saved_values(snapshot.states, live.states, "state");
    check_saved_values(snapshot.fields, live.fields, "field");
    Stops seen;
    for (const BlowUp& blow_up : snapshot.blow_ups) {
      if (settings.sweep.empty()) fail("restore: the snapshot has a stopped run, but this is not a sweep");
      check_run("restore", blow_up.run);
      if (blow_up.step < 0 || blow_up.step > snapshot.step || !seen.emplace(blow_up.run, blow_up.step).second)
        fail("restore: run {} must have stopped once, at a step from 0 to {}", blow_up.run, snapshot.step);
    }
  }

  void stand_at(int64_t steps, const std::vector<double>& times, std::vector<BlowUp> stopped) {
    checkpoint_.save();
    step = steps;
    blow_ups = std::move(stopped);
    stops_ = stops_of(blow_ups);
    set_times(times);
  }

  int64_t steps_of(int64_t run) const {
    const auto stop = stops_.find(run);
    return stop == stops_.end() ? step : std::max<int64_t>(stop->second - 1, 0);
  }

  double span_of(int64_t run, int64_t steps) const {
    const auto swept = settings.sweep.find("dt");
    const auto fixed = settings.values.find("dt");
    const double dt = swept != settings.sweep.end()    ? swept->second[run]
                      : fixed != settings.values.end() ? fixed->second
                                                       : 1;
    return dt * static_cast<double>(steps);
  }

  double time_after(int64_t run, int64_t steps) const {
    return origins_[run].time + span_of(run, steps - origins_[run].step);
  }

  void set_times(const std::vector<double>& times) {
    for (int64_t run = 0; run < runs; ++run) {
      // A resumed run counts from the start again if it can, and so rounds as it would have.
      const int64_t steps = steps_of(run);
      origins_[run] = times[run] == span_of(run, steps) ? Moment() : Moment{steps, times[run]};
    }
  }

  struct Moment {
    int64_t step = 0;
    double time = 0;
  };

  Checkpoint checkpoint_;
  Stops stops_;
  // For each run, since when `dt` has been what it is. Time counts from there, so no rounding adds up.
  std::vector<Moment> origins_;
};

Simulation::Simulation(Model model, Settings settings)
    : state_(std::make_shared<State>(std::move(model), std::move(settings))) {}

const Model& Simulation::model() const { return state_->model; }
const Grid& Simulation::grid() const { return state_->grid; }
const Settings& Simulation::settings() const { return state_->settings; }
int64_t Simulation::batch() const { return state_->runs; }
int64_t Simulation::step() const { return state_->step; }
const std::vector<BlowUp>& Simulation::blow_ups() const { return state_->blow_ups; }

double Simulation::time(int64_t run) const {
  state_->check_run("time", run);
  return state_->time(run);
}

void Simulation::run(int64_t steps) { state_->run(steps); }
void Simulation::set(const std::string& name, double value) { state_->set(name, value); }
void Simulation::restart(uint32_t seed) { state_->restart(seed); }
void Simulation::restore(const Snapshot& snapshot) { state_->restore(snapshot); }

Tensor Simulation::field(const std::string& name) const {
  return with_batch_axis(output_named(state_->live.fields, "field", name).clone());
}

Tensor Simulation::state(const std::string& name) const {
  return with_batch_axis(output_named(state_->live.states, "state", name).clone());
}

Statistics Simulation::statistics(const std::string& field, int64_t run) const {
  state_->check_run("statistics", run);
  const std::vector<float> values =
      with_batch_axis(output_named(state_->live.fields, "field", field)).select(0, run).to_vector();
  const auto [least, most] = std::ranges::minmax(values);
  const int64_t nphi = grid().nphi();
  double sum = 0;
  for (int64_t i = 0; i < grid().nlat(); ++i) {
    const float* ring = values.data() + i * nphi;
    sum += grid().weights()[i] * std::accumulate(ring, ring + nphi, 0.0);
  }
  return {least, most, sum / static_cast<double>(2 * nphi)};
}

Tensor Simulation::points() const {
  return tensor(state_->surface.points(), {3, grid().nlat(), grid().nphi()}, settings().device);
}

Snapshot Simulation::snapshot() const {
  Snapshot snapshot{.step = step(), .time = state_->times(), .blow_ups = blow_ups()};
  for (const auto& [name, state] : state_->live.states) snapshot.states[name] = state.to_vector();
  for (const auto& [name, field] : state_->live.fields) snapshot.fields[name] = field.to_vector();
  return snapshot;
}

std::string Simulation::plan() const { return state_->stepper->describe(); }
int64_t Simulation::dispatches() const { return state_->stepper->dispatches(); }

}  // namespace rondo::sphere
