#include "cli/sphere_report.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/json_output.h"
#include "cli/output.h"
#include "rondo/distributed.h"

namespace rondo::cli {
namespace {

// Null for a run that has none.
std::vector<const sphere::BlowUp*> blow_up_of_each_run(const SphereReport& report) {
  std::vector<const sphere::BlowUp*> stops(report.experiment.runs());
  for (const sphere::BlowUp& stop : report.blow_ups) stops[stop.run] = &stop;
  return stops;
}

nlohmann::ordered_json sphere_run_json(const SphereReport& report, int64_t run, const sphere::BlowUp* stop) {
  sphere::Values parameters = report.experiment.swept(run);
  parameters.insert(report.experiment.values.begin(), report.experiment.values.end());
  nlohmann::ordered_json json = {{"fields", nlohmann::ordered_json::object()},
                                 {"time", report.times[run]},
                                 {"parameters", parameters},
                                 {"blow_up", nullptr}};
  for (const std::string& name : report.experiment.model.fields()) {
    const sphere::Statistics& field = report.fields.at(name)[run];
    json["fields"][name] = {{"min", field.min}, {"max", field.max}, {"mean", field.mean}};
  }
  if (stop != nullptr) json["blow_up"] = {{"step", stop->step}, {"field", stop->field}};
  return json;
}

}  // namespace

void print_sphere_table(const SphereReport& report) {
  const sphere::Experiment& experiment = report.experiment;
  const auto stops = blow_up_of_each_run(report);
  std::vector<Row> rows(1);
  for (const sphere::SweepAxis& axis : experiment.sweep) rows[0].push_back(axis.name);
  rows[0].insert(rows[0].end(), {"field", "min", "max", "mean"});
  for (int64_t run = 0; run < experiment.runs(); ++run) {
    const sphere::Values point = experiment.swept(run);
    for (const std::string& name : experiment.model.fields()) {
      Row& row = rows.emplace_back();
      for (const sphere::SweepAxis& axis : experiment.sweep)
        row.push_back(fmt::format("{:g}", point.at(axis.name)));
      row.push_back(name);
      const sphere::Statistics& field = report.fields.at(name)[run];
      for (const double value : {field.min, field.max, field.mean}) row.push_back(fmt::format("{:g}", value));
      if (const sphere::BlowUp* stop = stops[run])
        row.push_back(fmt::format("{} blew up at step {}", stop->field, stop->step));
    }
  }
  print_table(std::string(experiment.sweep.size() + 1, '<') + ">>><", rows);
}

void print_sphere_json(const SphereReport& report, bool with_plan) {
  const sphere::Simulation& simulation = report.simulation;
  const auto stops = blow_up_of_each_run(report);
  nlohmann::ordered_json json = sphere_run_json(report, 0, stops[0]);
  json["steps_per_second"] =
      report.steps_per_second ? nlohmann::ordered_json(*report.steps_per_second) : nullptr;
  json["dispatches"] = simulation.dispatches();
  json["step"] = report.step;
  json["lmax"] = simulation.grid().lmax();
  json["nlat"] = simulation.grid().nlat();
  json["nphi"] = simulation.grid().nphi();
  json["seed"] = report.experiment.seed;
  json["device"] = simulation.settings().device.info().id;
  json["device_name"] = simulation.settings().device.info().name;
  json["ranks"] = distributed::world_size();
  json["outputs"] = report.outputs;
  if (with_plan) json["plan"] = simulation.plan();
  if (!report.experiment.sweep.empty())
    for (int64_t run = 0; run < report.experiment.runs(); ++run)
      json["runs"].push_back(sphere_run_json(report, run, stops[run]));
  print_json(json);
}

}  // namespace rondo::cli
