#include "sphere/output/run_file.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <sstream>

#include "base/fail.h"
#include "base/files.h"

namespace rondo::sphere {
namespace {

constexpr int kRunFileFormat = 1;
constexpr const char* kFormatAttribute = "rondo_sphere_format";
constexpr std::array kPointVariables = {"gx", "gy", "gz"};

// What `blow_up_field` counts in.
std::vector<std::string> fields_and_states(const Model& model) {
  std::vector<std::string> names = model.fields();
  names.insert(names.end(), model.states().begin(), model.states().end());
  return names;
}

// Of all that a continued run depends on. It is odd, and last in the file, since the library reads zeros past
// the end of one that was cut short.
double frame_checksum(const Experiment& experiment, const Values& values, const Snapshot& snapshot) {
  uint64_t hash = 0;
  const auto add = [&](const auto& items) {
    hash = XXH3_64bits_withSeed(items.data(), items.size() * sizeof(items[0]), hash);
  };
  add(experiment.model.source().text);
  if (experiment.geometry) add(experiment.geometry->source().text);
  add(std::array<int64_t, 3>{experiment.lmax, experiment.seed, snapshot.step});
  for (const SweepAxis& axis : experiment.sweep) add(axis.values);
  for (const auto& [name, value] : values) add(std::array{value});
  add(snapshot.time);
  for (const auto& [name, state] : snapshot.states) add(state);
  for (const auto& [name, field] : snapshot.fields) add(field);
  return static_cast<double>((hash >> 33) | 1);
}

std::vector<std::string> words_in(const std::string& text) {
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

int64_t stored_integer(double value, double lowest, double highest, std::string_view name) {
  if (!(value >= lowest && value <= highest)) fail("it is damaged: {} is {}", name, value);
  return static_cast<int64_t>(value);
}

}  // namespace

VariableNames::VariableNames(const Experiment& experiment) {
  std::set<std::string> taken = {"time", "step", "lat",    "lon",   "weight",
                                 "mode", "part", "degree", "order", "checksum"};
  if (experiment.geometry) taken.insert(kPointVariables.begin(), kPointVariables.end());
  if (!experiment.sweep.empty()) taken.insert({"run_time", "blow_up_step", "blow_up_field"});
  const auto claim = [&](std::string name) {
    while (!taken.insert(name).second) name += '_';
    return name;
  };
  for (const std::string& name : experiment.model.fields()) fields[name] = claim(name);
  for (const std::string& name : experiment.model.states()) states[name] = claim(name);
  for (const SweepAxis& axis : experiment.sweep) parameters[axis.name] = claim(axis.name);
  for (const auto& [name, value] : experiment.values) parameters[name] = claim(name);
}

RunWriter::RunWriter(const std::string& path, Experiment experiment, const Grid& grid,
                     std::span<const float> points)
    : file_(path, NetcdfFile::Mode::Write), experiment_(std::move(experiment)), names_(experiment_) {
  define(grid);
  write_coordinates(grid, points);
}

int64_t RunWriter::frame_bytes(const Experiment& experiment, const Grid& grid) {
  const Model& model = experiment.model;
  return 4 * experiment.runs() *
         (std::ssize(model.fields()) * grid.npts() + std::ssize(model.states()) * 2 * grid.nlm());
}

void RunWriter::define(const Grid& grid) const {
  using Type = NetcdfFile::Type;
  using Attributes = std::vector<std::pair<const char*, std::string>>;
  const auto set = [&](int variable, const Attributes& attributes) {
    for (const auto& [name, text] : attributes)
      if (!text.empty()) file_.set_text(variable, name, text);
  };
  const auto add = [&](const std::string& name, Type type, const std::vector<int>& dimensions,
                       const Attributes& attributes) {
    set(file_.add_variable(name, type, dimensions), attributes);
  };
  const auto meaning = [&](const std::string& name) {
    const std::vector<Parameter>& parameters = experiment_.model.parameters();
    const auto found = std::ranges::find(parameters, name, &Parameter::name);
    return found == parameters.end() || found->description.empty() ? name : found->description;
  };

  std::vector<std::string> fixed, swept;
  for (const auto& [name, value] : experiment_.values) fixed.push_back(name);
  for (const SweepAxis& axis : experiment_.sweep) swept.push_back(axis.name);
  const Source& model = experiment_.model.source();
  set(NetcdfFile::kGlobal, {{"Conventions", "CF-1.8"}, {"title", model.name}, {"source", "rondo sphere"}});
  file_.set_number(NetcdfFile::kGlobal, kFormatAttribute, Type::Int, kRunFileFormat);
  file_.set_number(NetcdfFile::kGlobal, "lmax", Type::Int, static_cast<double>(experiment_.lmax));
  file_.set_number(NetcdfFile::kGlobal, "seed", Type::Double, experiment_.seed);
  set(NetcdfFile::kGlobal, {{"parameters", fmt::to_string(fmt::join(fixed, " "))},
                            {"sweep", fmt::to_string(fmt::join(swept, " "))},
                            {"model_file", model.name},
                            {"model_source", model.text}});
  if (experiment_.geometry) {
    const Source& geometry = experiment_.geometry->source();
    set(NetcdfFile::kGlobal, {{"geometry_file", geometry.name}, {"geometry_source", geometry.text}});
  }

  const int time = file_.add_dimension("time", 0);
  add("time", Type::Double, {time}, {{"long_name", "model time"}, {"units", "1"}, {"axis", "T"}});
  add("step", Type::Double, {time}, {{"long_name", "steps taken"}});
  std::vector<int> runs = {time};
  for (const SweepAxis& axis : experiment_.sweep) {
    const std::string& name = names_.parameters.at(axis.name);
    runs.push_back(file_.add_dimension(name, std::ssize(axis.values)));
    add(name, Type::Double, {runs.back()}, {{"long_name", meaning(axis.name)}});
  }
  const int lat = file_.add_dimension("lat", grid.nlat()), lon = file_.add_dimension("lon", grid.nphi());
  const int mode = file_.add_dimension("mode", grid.nlm()), part = file_.add_dimension("part", 2);
  add("lat", Type::Double, {lat},
      {{"standard_name", "latitude"}, {"long_name", "latitude"}, {"units", "degrees_north"}, {"axis", "Y"}});
  add("lon", Type::Double, {lon},
      {{"standard_name", "longitude"}, {"long_name", "longitude"}, {"units", "degrees_east"}, {"axis", "X"}});
  add("weight", Type::Double, {lat}, {{"long_name", "Gauss weight"}, {"units", "1"}});
  add("degree", Type::Int, {mode}, {{"long_name", "degree l"}});
  add("order", Type::Int, {mode}, {{"long_name", "order m"}});
  if (experiment_.geometry)
    for (const char* name : kPointVariables)
      add(name, Type::Float, {lat, lon}, {{"long_name", fmt::format("{} on the surface", name[1])}});

  const auto for_each_run = [&](int outer, int inner) {
    std::vector<int> dimensions = runs;
    dimensions.insert(dimensions.end(), {outer, inner});
    return dimensions;
  };
  for (const std::string& name : experiment_.model.fields())
    add(names_.fields.at(name), Type::Float, for_each_run(lat, lon),
        {{"long_name", name}, {"coordinates", "step"}});
  for (const std::string& name : experiment_.model.states())
    add(names_.states.at(name), Type::Float, for_each_run(mode, part),
        {{"long_name", "spherical-harmonic coefficients of " + name},
         {"comment", "Real and imaginary parts. Orthonormal, with the Condon-Shortley phase."},
         {"coordinates", "step degree order"}});
  for (const std::string& name : fixed)
    add(names_.parameters.at(name), Type::Double, {time}, {{"long_name", meaning(name)}});
  if (!swept.empty()) {
    add("run_time", Type::Double, runs, {{"long_name", "model time of each run"}, {"units", "1"}});
    add("blow_up_step", Type::Double, runs, {{"long_name", "first step that was not finite, or -1"}});
    add("blow_up_field", Type::Int, runs,
        {{"long_name", fmt::format("what was not finite, as an index into {}, or -1",
                                   fmt::join(fields_and_states(experiment_.model), " "))}});
  }
  add("checksum", Type::Int, {time}, {{"long_name", "checksum of the frame, for resuming"}});
  file_.end_definitions();
}

void RunWriter::write_coordinates(const Grid& grid, std::span<const float> points) const {
  std::vector<double> lat, lon, degree, order;
  for (const double theta : grid.theta()) lat.push_back(90 - theta * 180 / std::numbers::pi);
  for (int j = 0; j < grid.nphi(); ++j) lon.push_back(360.0 * j / static_cast<double>(grid.nphi()));
  for (int m = 0; m <= grid.lmax(); ++m) {
    for (int l = m; l <= grid.lmax(); ++l) {
      degree.push_back(l);
      order.push_back(m);
    }
  }
  file_.write("lat", lat);
  file_.write("lon", lon);
  file_.write("weight", std::vector(grid.weights().begin(), grid.weights().end()));
  file_.write("degree", degree);
  file_.write("order", order);
  for (const SweepAxis& axis : experiment_.sweep) file_.write(names_.parameters.at(axis.name), axis.values);
  for (int axis = 0; axis < 3 && experiment_.geometry; ++axis) {
    const std::span<const float> coordinate = points.subspan(axis * grid.npts(), grid.npts());
    file_.write(kPointVariables[axis], std::vector(coordinate.begin(), coordinate.end()));
  }
}

void RunWriter::add(const Values& values, const Snapshot& snapshot) {
  const auto write_number = [&](const std::string& name, double value) {
    file_.write(name, std::vector{value}, frames_);
  };
  write_number("time", std::ranges::max(snapshot.time));
  write_number("step", static_cast<double>(snapshot.step));
  for (const auto& [name, variable] : names_.fields) file_.write(variable, snapshot.fields.at(name), frames_);
  for (const auto& [name, variable] : names_.states) file_.write(variable, snapshot.states.at(name), frames_);
  for (const auto& [name, value] : values) write_number(names_.parameters.at(name), value);
  if (!experiment_.sweep.empty()) {
    const std::vector<std::string> names = fields_and_states(experiment_.model);
    std::vector<double> steps(experiment_.runs(), -1), fields = steps;
    for (const BlowUp& blow_up : snapshot.blow_ups) {
      steps[blow_up.run] = static_cast<double>(blow_up.step);
      fields[blow_up.run] = static_cast<double>(std::ranges::find(names, blow_up.field) - names.begin());
    }
    file_.write("run_time", snapshot.time, frames_);
    file_.write("blow_up_step", steps, frames_);
    file_.write("blow_up_field", fields, frames_);
  }
  write_number("checksum", frame_checksum(experiment_, values, snapshot));
  file_.sync();
  ++frames_;
}

RunReader::RunReader(std::string path) : path_(std::move(path)) {
  NetcdfFile::require_library();
  if (is_directory(path_)) fail("cannot resume from {}: it is a folder", path_);
  try {
    file_.emplace(path_, NetcdfFile::Mode::Read);
    read_experiment();
  } catch (const Error& error) {
    fail("cannot resume from {}: {}", path_, error.what());
  }
}

void RunReader::read_experiment() {
  if (!file_->has(kFormatAttribute)) fail("`rondo sphere` did not write it, or its header is damaged");
  if (const double format = file_->number(kFormatAttribute); format != kRunFileFormat)
    fail("it has format {}, and this version of Rondo reads format {}", format, kRunFileFormat);
  const Shape frames = file_->shape("checksum");
  if (frames.size() != 1 || frames[0] == 0) fail("it holds no frame");
  frames_ = frames[0];
  // This comes before anything is allocated, since it shows that the file is as large as it says.
  if (file_->read<double>("checksum", frames_ - 1)[0] == 0) fail("it is cut short");

  const auto optional_text = [&](const char* name) { return file_->has(name) ? file_->text(name) : ""; };
  Experiment experiment = {
      .model = Model({optional_text("model_file"), file_->text("model_source")}),
      .lmax = stored_integer(file_->number("lmax"), 0, Grid::kMostLmax, "lmax"),
      .seed = static_cast<uint32_t>(stored_integer(file_->number("seed"), 0, UINT32_MAX, "seed"))};
  if (file_->has("geometry_source"))
    experiment.geometry = Geometry({optional_text("geometry_file"), file_->text("geometry_source")});
  for (const std::string& name : words_in(optional_text("parameters"))) experiment.values[name] = 0;
  for (const std::string& name : words_in(optional_text("sweep"))) experiment.sweep.push_back({name});
  const VariableNames names(experiment);
  for (SweepAxis& axis : experiment.sweep) axis.values = file_->read<double>(names.parameters.at(axis.name));
  experiment_ = std::move(experiment);
  experiment_->values = read_frame(frames_ - 1).values;
}

Frame RunReader::read_frame(int64_t index) const {
  const auto read_number = [&](const std::string& name) {
    if (file_->shape(name) != Shape{frames_}) fail("it is damaged: {} has the wrong shape", name);
    return file_->read<double>(name, index)[0];
  };
  constexpr double kMostSteps = 0x1p53;
  const VariableNames names(*experiment_);
  const bool is_sweep = !experiment_->sweep.empty();
  Frame frame;
  Snapshot& snapshot = frame.snapshot;
  snapshot.step = stored_integer(read_number("step"), 0, kMostSteps, "step");
  snapshot.time = file_->read<double>(is_sweep ? "run_time" : "time", index);
  for (const auto& [name, variable] : names.fields)
    snapshot.fields[name] = file_->read<float>(variable, index);
  for (const auto& [name, variable] : names.states)
    snapshot.states[name] = file_->read<float>(variable, index);
  for (const auto& [name, last] : experiment_->values)
    frame.values[name] = read_number(names.parameters.at(name));
  if (read_number("checksum") != frame_checksum(*experiment_, frame.values, snapshot))
    fail("it is damaged, or was edited: frame {} does not match its checksum", index);
  if (!is_sweep) return frame;

  const std::vector<std::string> culprits = fields_and_states(experiment_->model);
  const std::vector steps = file_->read<double>("blow_up_step", index),
                    fields = file_->read<double>("blow_up_field", index);
  if (steps.size() != snapshot.time.size() || fields.size() != steps.size())
    fail("it is damaged: blow_up_step or blow_up_field has the wrong shape");
  for (int64_t run = 0; run < std::ssize(steps); ++run) {
    if (steps[run] == -1) continue;
    const int64_t field =
        stored_integer(fields[run], 0, static_cast<double>(culprits.size()) - 1, "blow_up_field");
    snapshot.blow_ups.emplace_back(stored_integer(steps[run], 0, kMostSteps, "blow_up_step"), culprits[field],
                                   run);
  }
  std::stable_sort(snapshot.blow_ups.begin(), snapshot.blow_ups.end(),
                   [](const BlowUp& a, const BlowUp& b) { return a.step < b.step; });
  return frame;
}

Frame RunReader::frame(int64_t index) const try { return read_frame(index); } catch (const Error& error) {
  fail("cannot resume from {}: {}", path_, error.what());
}

}  // namespace rondo::sphere
