#include "cli/sphere_ensemble.h"

#include <algorithm>
#include <sstream>

#include "base/fail.h"
#include "base/stopwatch.h"
#include "cli/ranks.h"
#include "cli/sphere_setup.h"

namespace rondo::cli {
namespace {

// `count` of the snapshot's runs, from `first` on.
sphere::Snapshot slice_runs(const sphere::Snapshot& all, int64_t first, int64_t count) {
  const auto slice = [&](const auto& values) {
    const int64_t each = std::ssize(values) / std::ssize(all.time);
    return std::vector(values.begin() + first * each, values.begin() + (first + count) * each);
  };
  sphere::Snapshot part = {.step = all.step, .time = slice(all.time)};
  for (const auto& [name, values] : all.states) part.states[name] = slice(values);
  for (const auto& [name, values] : all.fields) part.fields[name] = slice(values);
  for (const sphere::BlowUp& stop : all.blow_ups)
    if (stop.run >= first && stop.run < first + count)
      part.blow_ups.emplace_back(stop.step, stop.field, stop.run - first);
  return part;
}

}  // namespace

Ensemble::Ensemble(sphere::Experiment experiment, const Device& device, const sphere::Snapshot* saved)
    : experiment_(std::move(experiment)) {
  const int64_t rank = distributed::rank();
  const int64_t each = experiment_.runs() / distributed::world_size(),
                spare = experiment_.runs() % distributed::world_size();
  first_ = rank * each + std::min(rank, spare);
  count_ = each + (rank < spare ? 1 : 0);
  on_all_ranks([&] {
    if (count_ == 0) return;
    share_.emplace(experiment_.model, settings_for(experiment_, device, first_, count_));
    if (saved != nullptr) share_->restore(slice_runs(*saved, first_, count_));
    experiment_.values = share_->settings().values;
  });
  exchange_progress(0);
}

void Ensemble::run(int64_t steps) {
  double seconds = 0;
  on_all_ranks([&] {
    const Stopwatch clock;
    try {
      if (share_) share_->run(steps);
    } catch (const sphere::BlowUp& blow_up) {
      single_blow_up_ = blow_up;
    }
    seconds = clock.seconds();
  });
  exchange_progress(seconds);
}

void Ensemble::exchange_progress(double seconds) {
  struct Progress {
    int64_t step = 0;
    int64_t running = 0;
    double seconds = 0;
  };
  Progress own;
  if (share_) own = {share_->step(), single_blow_up_ ? 0 : count_ - std::ssize(share_->blow_ups()), seconds};
  const std::vector<Progress> all = share_with_ranks(own);
  step_ = all[0].step;
  running_ = 0;
  for (const Progress& progress : all) running_ += progress.running;
  seconds_ += std::ranges::max(all, {}, &Progress::seconds).seconds;
}

std::vector<sphere::BlowUp> Ensemble::blow_ups() const {
  std::string own;
  if (share_)
    for (const sphere::BlowUp& stop : single_blow_up_ ? std::vector{*single_blow_up_} : share_->blow_ups())
      own += fmt::format("{} {} {}\n", stop.step, stop.field, first_ + stop.run);
  const std::vector<char> text = join_on_first_rank(std::vector(own.begin(), own.end()));
  std::istringstream lines(std::string(text.begin(), text.end()));
  std::vector<sphere::BlowUp> all;
  std::string field;
  for (int64_t step = 0, run = 0; lines >> step >> field >> run;) all.emplace_back(step, field, run);
  std::sort(all.begin(), all.end(), [](const sphere::BlowUp& a, const sphere::BlowUp& b) {
    return std::pair(a.step, a.run) < std::pair(b.step, b.run);
  });
  return all;
}

std::vector<double> Ensemble::times() const {
  std::vector<double> own(count_);
  for (int64_t run = 0; run < count_; ++run) own[run] = share_->time(run);
  return join_on_first_rank(std::move(own));
}

std::map<std::string, std::vector<sphere::Statistics>> Ensemble::statistics() const {
  std::map<std::string, std::vector<sphere::Statistics>> all;
  for (const std::string& name : experiment_.model.fields()) {
    std::vector<sphere::Statistics> own(count_);
    on_all_ranks([&] {
      for (int64_t run = 0; run < count_; ++run) own[run] = share_->statistics(name, run);
    });
    all[name] = join_on_first_rank(std::move(own));
  }
  return all;
}

sphere::Snapshot Ensemble::snapshot() const {
  sphere::Snapshot all;
  on_all_ranks([&] {
    if (share_) all = share_->snapshot();
  });
  all.time = times();
  for (const std::string& name : experiment_.model.states())
    all.states[name] = join_on_first_rank(std::move(all.states[name]));
  for (const std::string& name : experiment_.model.fields())
    all.fields[name] = join_on_first_rank(std::move(all.fields[name]));
  if (!experiment_.sweep.empty()) all.blow_ups = blow_ups();
  return all;
}

}  // namespace rondo::cli
