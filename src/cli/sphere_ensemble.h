#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sphere/output/experiment.h"

namespace rondo::cli {

// The runs of an experiment, shared out among the ranks. Each rank's share is one batch, and rank 0's is
// never empty. All but the accessors are collective calls, whose results are on rank 0.
class Ensemble {
 public:
  // Starts from `saved`, which holds all the runs, or else from `init`.
  Ensemble(sphere::Experiment experiment, const Device& device, const sphere::Snapshot* saved);

  // On rank 0, the experiment has the value of every parameter.
  const sphere::Experiment& experiment() const { return experiment_; }
  const sphere::Simulation& first_share() const { return *share_; }
  int64_t step() const { return step_; }
  // Spent in steps, by the slowest rank.
  double seconds() const { return seconds_; }
  // Whether every run has blown up. A single one then stands at its last finite step.
  bool has_blown_up() const { return running_ == 0; }

  void run(int64_t steps);

  // A single run that has blown up is listed here too.
  std::vector<sphere::BlowUp> blow_ups() const;
  std::vector<double> times() const;
  // For each field, by run.
  std::map<std::string, std::vector<sphere::Statistics>> statistics() const;
  sphere::Snapshot snapshot() const;

 private:
  void exchange_progress(double seconds);

  sphere::Experiment experiment_;
  int64_t first_ = 0;  // This rank's runs.
  int64_t count_ = 0;
  std::optional<sphere::Simulation> share_;
  std::optional<sphere::BlowUp> single_blow_up_;
  int64_t step_ = 0;
  int64_t running_ = 0;
  double seconds_ = 0;
};

}  // namespace rondo::cli
