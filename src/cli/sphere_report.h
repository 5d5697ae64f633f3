#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sphere/output/experiment.h"

namespace rondo::cli {

// What `rondo sphere` prints about its runs. Lists have an item for each.
struct SphereReport {
  const sphere::Experiment& experiment;
  const sphere::Simulation& simulation;
  int64_t step = 0;
  std::optional<double> steps_per_second;
  std::vector<double> times;
  std::map<std::string, std::vector<sphere::Statistics>> fields;
  std::vector<sphere::BlowUp> blow_ups;
  std::vector<std::string> outputs;
};

void print_sphere_table(const SphereReport& report);
void print_sphere_json(const SphereReport& report, bool with_plan);

}  // namespace rondo::cli
