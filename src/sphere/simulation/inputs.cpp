#include "sphere/simulation/inputs.h"

#include <algorithm>
#include <memory>
#include <numbers>
#include <vector>

#include "rondo/ops.h"
#include "rondo/program.h"
#include "sphere/normals.h"
#include "sphere/simulation/random_field.h"
#include "sphere/simulation/settings.h"

namespace rondo::sphere {
namespace {

constexpr double kNoiseAmplitude = 0.01;

Tensor seeded_noise(const Grid& grid, const Settings& settings) {
  MulberryNormals random(settings.seed);
  std::vector<float> values(grid.npts());
  for (float& value : values) value = static_cast<float>(kNoiseAmplitude * random.normal());
  return tensor(values, {grid.nlat(), grid.nphi()}, settings.device);
}

void bind_parameters(const Model& model, const Settings& settings, Arguments& arguments) {
  for (const Parameter& parameter : model.parameters()) {
    const std::string& name = parameter.name;
    if (parameter.constant) {
      arguments.constants[name] = settings.values.at(name);
    } else if (const auto swept = settings.sweep.find(name); swept != settings.sweep.end()) {
      const std::vector<float> values(swept->second.begin(), swept->second.end());
      arguments.scalars[name] = tensor(values, batch_axes(settings), settings.device);
    } else {
      arguments.scalars[name] =
          tensor<float>({static_cast<float>(settings.values.at(name))}, {}, settings.device);
    }
  }
}

void bind_surface(const std::vector<std::string>& inputs, const Surface& surface, Arguments& arguments) {
  const auto takes = [&](const std::string& name) { return std::ranges::count(inputs, name) > 0; };
  const Grid& grid = arguments.grid;
  std::vector<float> points;
  for (int64_t axis = 0; axis < 3; ++axis) {
    const std::string letter(1, "xyz"[axis]);
    if (takes("G" + letter)) arguments.spectra["G" + letter] = surface.spectra().select(0, axis).clone();
    if (!takes("g" + letter)) continue;
    if (points.empty()) points = surface.points();
    const std::span<const float> values = std::span(points).subspan(axis * grid.npts(), grid.npts());
    arguments.fields["g" + letter] =
        Tensor::from_bytes(DType::F32, {grid.nlat(), grid.nphi()}, std::as_bytes(values), arguments.device);
  }
  if (std::ranges::none_of(inputs, Surface::is_metric_term)) return;
  Metric metric = surface.metric(inputs);
  arguments.fields.merge(metric.fields);
  if (takes("jhat"))
    arguments.scalars["jhat"] = tensor<float>({static_cast<float>(metric.jhat)}, {}, arguments.device);
}

}  // namespace

Arguments bind_inputs(const Model& model, const Settings& settings, const Grid& grid,
                      const Surface& surface) {
  const Device& device = settings.device;
  const uint32_t seed = settings.seed;
  Arguments arguments{.grid = grid, .device = device};
  arguments.seed = seed;
  bind_parameters(model, settings, arguments);
  bind_surface(model.inputs(), surface, arguments);
  if (std::ranges::count(model.inputs(), "noise") > 0)
    arguments.fields["noise"] = seeded_noise(grid, settings);
  if (std::ranges::count(model.inputs(), "t") > 0) arguments.scalars["t"] = tensor<float>({0}, {}, device);

  const auto drawn = std::make_shared<std::map<double, Tensor>>();
  arguments.random_field = [=](double wavelength) {
    // A NaN would match any key, so the wavelength is compared too.
    const auto found = drawn->find(wavelength);
    if (found != drawn->end() && found->first == wavelength) return found->second;
    untraced([&] {
      const std::vector<float> field = random_plane_waves(surface.points(), wavelength, seed);
      drawn->emplace(wavelength, tensor(field, {grid.nlat(), grid.nphi()}, device));
    });
    return drawn->at(wavelength);
  };
  // The key lies on the device, so that each replay of a compiled function draws anew.
  const Tensor key = tensor<uint32_t>({noise_key(seed, 0)}, {}, device);
  arguments.fresh_noise = [=] {
    Tensor field = keyed_normals(grid, key, 0);
    key.add_(1);
    return field;
  };
  return arguments;
}

uint32_t noise_key(uint32_t seed, int64_t steps) { return scrambled(seed) + static_cast<uint32_t>(steps); }

Tensor keyed_normals(const Grid& grid, const Tensor& key, uint32_t draw) {
  // Multiples of the golden ratio stay far apart, so two draws meet the same key a great many steps apart.
  const Tensor own_key = key + draw * kGoldenStride;
  const Tensor even = 2 * arange(grid.npts(), DType::I32, key.device()).reshape({grid.nlat(), grid.nphi()});
  // An inexact logarithm may be positive near 1.
  const Tensor radius = sqrt(maximum(-2 * log(1 - uniform(own_key, even)), 0));
  return radius * cos(2 * std::numbers::pi * (uniform(own_key, even + 1) - 0.5));
}

Arguments make_arguments(const Model& model, const Settings& settings) {
  const Settings complete = with_defaults(model, settings);
  const Grid grid(complete.lmax, model.degree());
  check_capacity(model, complete, grid);
  return bind_inputs(model, complete, grid, Surface(grid, complete));
}

}  // namespace rondo::sphere
