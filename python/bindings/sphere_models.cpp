#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include <exception>
#include <map>

#include "bindings/binding.h"
#include "rondo/sphere_simulation.h"

namespace rondo::python {
namespace {

using NamedTensors = std::map<std::string, Tensor>;

// An instance of the exception `kind` of rondo.sphere.
nb::object sphere_exception(const char* kind, const Error& error, const nb::dict& attributes) {
  nb::object instance = nb::module_::import_("rondo.sphere").attr(kind)(error.what());
  instance.attr("__dict__").attr("update")(attributes);
  return instance;
}

nb::object blow_up_exception(const sphere::BlowUp& error) {
  nb::dict attributes;
  attributes["step"] = error.step;
  attributes["field"] = error.field;
  attributes["run"] = error.run;
  return sphere_exception("BlowUp", error, attributes);
}

nb::object source_exception(const sphere::SourceError& error) {
  nb::dict attributes;
  attributes["name"] = error.name;
  attributes["line"] = error.line;
  attributes["column"] = error.column;
  attributes["reason"] = error.reason;
  return sphere_exception("SourceError", error, attributes);
}

void translate_sphere_error(const std::exception_ptr& thrown, void* /*payload*/) {
  nb::object instance;
  try {
    std::rethrow_exception(thrown);
  } catch (const sphere::BlowUp& error) {
    instance = blow_up_exception(error);
  } catch (const sphere::SourceError& error) {
    instance = source_exception(error);
  }
  PyErr_SetObject(instance.type().ptr(), instance.ptr());
}

void define_sphere_files(nb::module_& m) {
  using sphere::Geometry, sphere::Model, sphere::Parameter, sphere::Source;
  nb::class_<Source>(m, "Source")
      .def(nb::init<std::string, std::string>())
      .def_static("read", &Source::read)
      .def_ro("name", &Source::name)
      .def_ro("text", &Source::text);
  nb::class_<Parameter>(m, "Parameter", "A number that a file takes, with what its comments declare.")
      .def_ro("name", &Parameter::name)
      .def_ro("value", &Parameter::value, "The default.")
      .def_ro("minimum", &Parameter::minimum)
      .def_ro("maximum", &Parameter::maximum)
      .def_ro("description", &Parameter::description)
      .def_ro("constant", &Parameter::constant, "It shapes the plan, as a loop's bound does.");
  nb::class_<Model>(m, "Model")
      .def(nb::init<Source>())
      .def("source", &Model::source)
      .def("states", &Model::states)
      .def("fields", &Model::fields)
      .def("inputs", &Model::inputs)
      .def("parameters", &Model::parameters)
      .def("presets", [](const Model& model) {
        std::vector<std::pair<std::string, sphere::Values>> presets;
        for (const sphere::Preset& preset : model.presets()) presets.emplace_back(preset.name, preset.values);
        return presets;
      });
  nb::class_<Geometry>(m, "Geometry")
      .def(nb::init<Source>())
      .def("source", &Geometry::source)
      .def("parameters", &Geometry::parameters)
      .def(
          "evaluate",
          [](const Geometry& geometry, const Guarded<sphere::Grid>& grid, const sphere::Values& values) {
            const Geometry::Points points = geometry.evaluate(grid, values);
            return std::vector{points.x, points.y, points.z};
          },
          nb::call_guard<Waiting>());

  using Settings = Guarded<sphere::Settings>;
  nb::class_<Settings>(m, "Settings")
      .def(
          "__init__",
          [](Settings* self, int64_t lmax, uint32_t seed, const sphere::Values& values,
             const std::map<std::string, std::vector<double>>& sweep, const std::optional<Geometry>& geometry,
             const Device& device) {
            new (self) Settings(sphere::Settings{lmax, seed, values, sweep, geometry, device});
          },
          "lmax"_a, "seed"_a, "values"_a, "sweep"_a, "geometry"_a.none(), "device"_a.none());
}

// A model with all that a simulation would give it.
struct BoundModel {
  BoundModel(sphere::Model file, const Guarded<sphere::Settings>& settings)
      : model(std::move(file)), arguments(make_arguments(model, settings)) {}

  // The states and the fields. Without states, this is `init`.
  std::pair<NamedTensors, NamedTensors> call(const NamedTensors& scalars, const NamedTensors& states) const {
    sphere::Arguments given = arguments;
    for (const auto& [name, value] : scalars) given.scalars[name] = value;
    for (const auto& [name, value] : states) given.spectra[name] = value;
    const sphere::Outputs outputs = states.empty() ? model.init(given) : model.step(given);
    return {outputs.states, outputs.fields};
  }

  sphere::Model model;
  sphere::Arguments arguments;
};

void define_sphere_runs(nb::module_& m) {
  using Grid = Guarded<sphere::Grid>;
  using Settings = Guarded<sphere::Settings>;
  const nb::call_guard<Waiting> waits;
  const nb::call_guard<Enter> enters;

  using Bound = Guarded<BoundModel>;
  nb::class_<Bound>(m, "BoundModel")
      .def(nb::init<sphere::Model, const Settings&>(), waits)
      .def(
          "grid", [](const Bound& self) { return Grid(self.arguments.grid); }, enters)
      .def(
          "scalars", [](const Bound& self) { return self.arguments.scalars; }, enters)
      .def(
          "device", [](const Bound& self) { return self.arguments.device; }, enters)
      .def("constants", [](const Bound& self) { return self.arguments.constants; })
      .def(
          "call",
          [](const Bound& self, const NamedTensors& scalars, const NamedTensors& states) {
            return self.call(scalars, states);
          },
          enters);

  using sphere::Snapshot, sphere::Statistics;
  nb::class_<Snapshot>(m, "Snapshot", "All that changes during a simulation, on the host.")
      .def_ro("step", &Snapshot::step);
  nb::class_<Statistics>(m, "Statistics", "A field's extremes, and its mean over the area.")
      .def_ro("min", &Statistics::min)
      .def_ro("max", &Statistics::max)
      .def_ro("mean", &Statistics::mean)
      .def("__repr__", [](const Statistics& self) {
        return nb::str("Statistics(min={:g}, max={:g}, mean={:g})").format(self.min, self.max, self.mean);
      });

  using Self = Guarded<sphere::Simulation>;
  nb::class_<Self>(m, "Simulation")
      .def(nb::init<sphere::Model, const Settings&>(), waits)
      .def(
          "grid", [](const Self& self) { return Grid(self.grid()); }, enters)
      .def(
          "values", [](const Self& self) { return self.settings().values; }, enters)
      .def(
          "batch", [](const Self& self) { return self.batch(); }, enters)
      .def(
          "step", [](const Self& self) { return self.step(); }, enters)
      .def(
          "time", [](const Self& self, int64_t run) { return self.time(run); }, enters)
      .def(
          "run", [](Self& self, int64_t steps) { self.run(steps); }, waits)
      .def(
          "blow_ups",
          [](const Self& self) {
            std::vector<nb::object> errors;
            for (const sphere::BlowUp& error : std::vector(self.blow_ups()))
              errors.push_back(blow_up_exception(error));
            return errors;
          },
          enters)
      .def(
          "set", [](Self& self, const std::string& name, double value) { self.set(name, value); }, waits)
      .def(
          "restart", [](Self& self, uint32_t seed) { self.restart(seed); }, waits)
      .def(
          "field", [](const Self& self, const std::string& name) { return self.field(name); }, enters)
      .def(
          "state", [](const Self& self, const std::string& name) { return self.state(name); }, enters)
      .def(
          "statistics",
          [](const Self& self, const std::string& field, int64_t run) { return self.statistics(field, run); },
          waits)
      .def(
          "points", [](const Self& self) { return self.points(); }, waits)
      .def(
          "snapshot", [](const Self& self) { return self.snapshot(); }, waits)
      .def(
          "restore", [](Self& self, const Snapshot& snapshot) { self.restore(snapshot); }, waits)
      .def(
          "plan", [](const Self& self) { return self.plan(); }, waits)
      .def(
          "dispatches", [](const Self& self) { return self.dispatches(); }, waits);
}

}  // namespace

RONDO_BINDINGS(sphere, m) {
  nb::register_exception_translator(translate_sphere_error);
  define_sphere_files(m);
  define_sphere_runs(m);
}

}  // namespace rondo::python
