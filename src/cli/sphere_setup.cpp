#include "cli/sphere_setup.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "base/parallel.h"
#include "base/strings.h"
#include "cli/loading.h"
#include "rondo/distributed.h"

namespace rondo::cli {
namespace {

sphere::Experiment new_experiment(const SphereOptions& options) {
  if (ascii_lower(*options.file).ends_with(".nc"))
    fail("{} is not a model file; to continue a saved run, write --resume before it", *options.file);
  sphere::Experiment experiment = {.model = sphere::Model(sphere::Source::read(*options.file)),
                                   .sweep = options.sweep};
  if (options.geometry) experiment.geometry = sphere::Geometry(sphere::Source::read(*options.geometry));
  experiment.lmax = options.lmax.value_or(experiment.lmax);
  experiment.seed = options.seed.value_or(experiment.seed);
  return experiment;
}

const sphere::Experiment& saved_experiment(const SphereOptions& options, const sphere::RunReader& saved) {
  const sphere::Experiment& experiment = saved.experiment();
  const auto refuse = [&](const std::string& difference, std::string_view option) {
    fail("cannot resume from {}: {}. Leave out {} to continue the saved run", saved.path(), difference,
         option);
  };
  if (options.file &&
      sphere::Model(sphere::Source::read(*options.file)).source().text != experiment.model.source().text)
    refuse(
        fmt::format("{} differs from its model, which was {}", *options.file, experiment.model.source().name),
        *options.file);
  if (options.geometry &&
      (!experiment.geometry || sphere::Geometry(sphere::Source::read(*options.geometry)).source().text !=
                                   experiment.geometry->source().text))
    refuse(fmt::format("{} differs from its geometry", *options.geometry), "--geometry");
  if (options.lmax && *options.lmax != experiment.lmax)
    refuse(fmt::format("it has lmax {}, not {}", experiment.lmax, *options.lmax), "--lmax");
  if (options.seed && *options.seed != experiment.seed)
    refuse(fmt::format("it has seed {}, not {}", experiment.seed, *options.seed), "--seed");
  if (!options.sweep.empty() && options.sweep != experiment.sweep)
    refuse("it does not hold this sweep", "--sweep");
  return experiment;
}

const sphere::Values& preset_values(const sphere::Model& model, const std::string& name) {
  std::vector<std::string> names;
  for (const sphere::Preset& preset : model.presets()) {
    if (preset.name == name) return preset.values;
    names.push_back(preset.name);
  }
  fail("{} has no preset '{}'; it has {}", model.source().name, name,
       names.empty() ? "none" : fmt::format("'{}'", fmt::join(names, "', '")));
}

}  // namespace

sphere::Experiment choose_experiment(const SphereOptions& options, const sphere::RunReader* saved) {
  sphere::Experiment experiment =
      saved != nullptr ? saved_experiment(options, *saved) : new_experiment(options);
  if (options.preset)
    for (const auto& [name, value] : preset_values(experiment.model, *options.preset))
      experiment.values[name] = value;
  for (const auto& [name, value] : options.values) experiment.values[name] = value;
  for (const sphere::SweepAxis& axis : experiment.sweep) {
    if (options.values.contains(axis.name))
      fail("'{}' is swept, so --set cannot give it one value", axis.name);
    experiment.values.erase(axis.name);
  }
  return experiment;
}

Device open_sphere_device(const SphereOptions& options) {
  if (options.threads) set_thread_count(*options.threads);
  if (options.export_web) return Device::open("cpu");  // It only traces.
  const std::string name = device_name(options.device);
  Device device = options.device ? Device::open(name) : Device::get_default();
  const DeviceInfo& first = device.info();
  if (first.kind == DeviceKind::Cpu || name.find(':') != std::string::npos || distributed::local_rank() == 0)
    return device;
  std::vector<std::string> peers;
  for (const DeviceInfo& other : list_devices())
    if (other.problem.empty() && other.kind == first.kind &&
        other.id.starts_with(first.id.substr(0, first.id.find(':'))))
      peers.push_back(other.id);
  return Device::open(peers.at(distributed::local_rank() % peers.size()));
}

sphere::Settings settings_for(const sphere::Experiment& experiment, const Device& device, int64_t first,
                              int64_t count) {
  sphere::Settings settings = {.lmax = experiment.lmax,
                               .seed = experiment.seed,
                               .values = experiment.values,
                               .geometry = experiment.geometry,
                               .device = device};
  for (int64_t run = first; run < first + count; ++run)
    for (const auto& [name, value] : experiment.swept(run)) settings.sweep[name].push_back(value);
  return settings;
}

}  // namespace rondo::cli
