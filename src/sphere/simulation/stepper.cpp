#include "sphere/simulation/stepper.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "rondo/ops.h"
#include "sphere/simulation/inputs.h"
#include "sphere/simulation/settings.h"

namespace rondo::sphere {

Stepper::Stepper(const Model& model, const Settings& settings, Arguments arguments, const Outputs& live)
    : arguments_(std::move(arguments)),
      batch_(batch_axes(settings)),
      program_(compile([this, model, live] { trace(model, live); })) {
  if (std::ranges::count(model.inputs(), "t") > 0) {
    times_ = zeros({kMostSteps, count_runs(settings)}, DType::F32, settings.device);
    row_ = zeros({1, count_runs(settings)}, DType::I32, settings.device);
  }
  check_free_memory(settings, static_cast<double>(program_.scratch_bytes()));
  program_.prepare();
}

void Stepper::trace(const Model& model, const Outputs& live) {
  Arguments arguments = arguments_;
  arguments.spectra.insert(live.states.begin(), live.states.end());
  if (times_.defined()) arguments.scalars["t"] = gather(times_, 0, row_).reshape(batch_);
  uint32_t draws = 0;
  arguments.fresh_noise = [&] {
    if (!key_.defined()) untraced([&] { key_ = zeros({}, DType::U32, arguments_.device); });
    return keyed_normals(arguments_.grid, key_, draws++);
  };

  // A result may be an argument itself, as the last state of a two-step method is, so none is overwritten
  // until all have been taken.
  Outputs next = model.step(arguments);
  for (auto& [name, state] : next.states) state = state.clone();
  for (const auto& [name, field] : live.fields) field.copy_(next.fields.at(name));
  for (const auto& [name, state] : live.states) state.copy_(next.states.at(name));
  if (row_.defined()) row_.add_(1);
  if (key_.defined()) key_.add_(1);
}

void Stepper::run(int64_t done, int64_t count, const std::function<double(int64_t, int64_t)>& time) {
  if (times_.defined()) {
    const int64_t runs = times_.size(1);
    std::vector<float> times(count * runs);
    for (int64_t i = 0; i < count * runs; ++i) times[i] = static_cast<float>(time(i % runs, done + i / runs));
    times_.slice(0, 0, count).write(times);
    row_.write(std::vector<int32_t>(runs));
  }
  if (key_.defined()) key_.write<uint32_t>({noise_key(arguments_.seed, done)});
  program_.run(count);
}

void Stepper::set(const std::string& name, double value) {
  arguments_.scalars.at(name).write<float>({static_cast<float>(value)});
}

}  // namespace rondo::sphere
