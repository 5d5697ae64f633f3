#include <algorithm>
#include <deque>

#include "base/fail.h"
#include "nn/optim/curve.h"
#include "rondo/program.h"

namespace rondo::optim {

class LRScheduler::Progress {
 public:
  // Of one group. `shape` and `rate` are as the last step left them.
  struct Track {
    Hyperparameter base, amplitude, shape, rate;
  };

  Progress(Optimizer& owner, Curve path) : optimizer(owner), curve(std::move(path)) {}

  // With `jumps`, the rates that the groups have now do not matter.
  void move_to(const Number& new_epoch, bool jumps) {
    std::deque<ParamGroup>& groups = optimizer.param_groups();
    if (groups.size() != tracks.size())
      fail("the schedule was made for {} groups, but the optimiser now has {}", tracks.size(), groups.size());
    std::vector<Point> points;
    for (size_t i = 0; i < tracks.size(); ++i) points.push_back(curve.at(new_epoch, i));

    const Ledger ledger(optimizer);
    for (size_t i = 0; i < tracks.size(); ++i) {
      const Point& point = points[i];
      Track& track = tracks[i];
      Number amplitude = ledger.read(track.base) - point.floor;
      if (!jumps) {
        const Number found = ledger.read(groups[i]["lr"]);
        const Number shape = ledger.read(track.shape);
        const Number changed = both(differ(found, ledger.read(track.rate)), differ(shape, 0));
        amplitude =
            choose(point.follows,
                   choose(changed, (found - point.floor) / shape, ledger.read(track.amplitude)), amplitude);
      }
      const Number rate = point.floor + amplitude * point.shape;
      ledger.write(track.amplitude, amplitude);
      ledger.write(track.shape, point.shape);
      ledger.write(track.rate, rate);
      ledger.write(groups[i]["lr"], rate);
      if (point.momentum) ledger.write(*momentum_of(groups[i]), *point.momentum);
    }
    ledger.write(epoch, new_epoch.is_known() ? std::floor(new_epoch.value()) : new_epoch);
  }

  std::vector<double> values(Hyperparameter Track::*member) const {
    std::vector<double> all;
    for (const Track& track : tracks) all.push_back((track.*member).value());
    return all;
  }

  Optimizer& optimizer;
  Curve curve;
  Hyperparameter epoch{0, Hyperparameter::Form::Count};
  std::deque<Track> tracks;
};

LRScheduler::LRScheduler(Optimizer& optimizer, const Curve& curve, int64_t last_epoch)
    : progress_(std::make_shared<Progress>(optimizer, curve)) {
  if (is_tracing()) fail("make a schedule outside the compiled function that steps it");
  if (last_epoch < -1 || last_epoch >= INT32_MAX) fail("a schedule cannot resume after epoch {}", last_epoch);
  for (ParamGroup& group : optimizer.param_groups()) {
    if (last_epoch >= 0 && !group.contains("initial_lr"))
      fail("last_epoch is {}, but a group has no initial_lr; load the optimiser's state first", last_epoch);
    Hyperparameter& initial = group.add("initial_lr", group["lr"].value());
    if (!curve.initial_lrs.empty()) initial = curve.initial_lrs[progress_->tracks.size()];
    Progress::Track& track = progress_->tracks.emplace_back();
    track.base = initial.value();
    track.shape = 1;
    track.rate = std::nan("");  // Whatever rate the group has is news.
  }
  progress_->move_to(static_cast<double>(last_epoch + 1), last_epoch >= 0);
}

void LRScheduler::step() {
  progress_->move_to(Ledger(progress_->optimizer).read(progress_->epoch) + 1, false);
}

void LRScheduler::step(double epoch) {
  if (is_tracing())
    fail("a compiled function cannot step a schedule to a given epoch: every replay would repeat it");
  if (!(epoch >= 0 && epoch < INT32_MAX)) fail("a schedule cannot step to epoch {}", epoch);
  progress_->move_to(epoch, true);
}

int64_t LRScheduler::last_epoch() const { return static_cast<int64_t>(progress_->epoch.value()); }
std::vector<double> LRScheduler::base_lrs() const { return progress_->values(&Progress::Track::base); }
std::vector<double> LRScheduler::get_last_lr() const { return progress_->values(&Progress::Track::rate); }

State LRScheduler::state_dict() const {
  const auto list = [&](Hyperparameter Progress::Track::*member) {
    const std::vector<double> values = progress_->values(member);
    return State::list({values.begin(), values.end()});
  };
  return {{"last_epoch", last_epoch()},
          {"base_lrs", list(&Progress::Track::base)},
          {"_last_lr", list(&Progress::Track::rate)},
          {"_amplitudes", list(&Progress::Track::amplitude)},
          {"_shapes", list(&Progress::Track::shape)}};
}

// PyTorch's states lack the amplitudes and shapes, and those of its SequentialLR the initial rates too.
void LRScheduler::load_state_dict(const State& state) {
  const int64_t epoch = state["last_epoch"].integer();
  if (epoch < 0 || epoch >= INT32_MAX) fail("the saved schedule is at epoch {}", epoch);
  std::deque<Progress::Track>& tracks = progress_->tracks;
  const auto saved = [&](const char* name, size_t group) {
    const std::vector<State>& values = state[name].items();
    if (values.size() != tracks.size())
      fail("the saved schedule has {} groups, but this one has {}", values.size(), tracks.size());
    return values[group].number();
  };

  std::vector<std::array<double, 4>> values;
  for (size_t i = 0; i < tracks.size(); ++i) {
    const double base = state.find("base_lrs") != nullptr ? saved("base_lrs", i) : tracks[i].base.value();
    const double rate = saved("_last_lr", i);
    if (state.find("_shapes") != nullptr) {
      values.push_back({base, saved("_amplitudes", i), saved("_shapes", i), rate});
    } else {
      const Point point = progress_->curve.at(static_cast<double>(epoch), i);
      const double shape = point.shape.value();
      const double floor = point.floor.value();
      values.push_back({base, shape != 0 ? (rate - floor) / shape : base - floor, shape, rate});
    }
  }
  progress_->epoch = epoch;
  for (size_t i = 0; i < tracks.size(); ++i) {
    tracks[i].base = values[i][0];
    tracks[i].amplitude = values[i][1];
    tracks[i].shape = values[i][2];
    tracks[i].rate = values[i][3];
  }
}

SequentialLR::SequentialLR(Optimizer& optimizer, const std::vector<LRScheduler>& schedulers,
                           const std::vector<int64_t>& milestones, int64_t last_epoch)
    : LRScheduler(optimizer, join(optimizer, schedulers, milestones), last_epoch) {}

LRScheduler::Curve SequentialLR::join(Optimizer& optimizer, const std::vector<LRScheduler>& schedulers,
                                      const std::vector<int64_t>& milestones) {
  if (schedulers.size() != milestones.size() + 1)
    fail("SequentialLR: {} milestones need {} schedules, got {}", milestones.size(), milestones.size() + 1,
         schedulers.size());
  std::vector<double> starts = {0};
  starts.insert(starts.end(), milestones.begin(), milestones.end());
  if (!std::ranges::is_sorted(starts))
    fail("SequentialLR: the milestones {} must rise from 0", to_string(milestones));
  std::vector<Curve> parts;
  for (const LRScheduler& scheduler : schedulers) {
    if (&scheduler.progress_->optimizer != &optimizer)
      fail("SequentialLR: a schedule is of another optimiser");
    parts.push_back(scheduler.progress_->curve);
  }

  return {[parts, starts, &optimizer](const Number& epoch, size_t group) {
    const auto part = [&](size_t i) {
      Point point = parts[i].at(choose(epoch < starts[i], 0, epoch - starts[i]), group);
      point.follows = both(point.follows, differ(epoch, starts[i]));
      return point;
    };
    if (epoch.is_known()) return part(std::ranges::upper_bound(starts, epoch.value()) - starts.begin() - 1);

    const auto momentum = [&](const Point& point) {
      return point.momentum ? *point.momentum
                            : Ledger(optimizer).read(*momentum_of(optimizer.param_groups()[group]));
    };
    Point point = part(0);
    for (size_t i = 1; i < parts.size(); ++i) {
      const Number is_early = epoch < starts[i];
      const Point next = part(i);
      if (point.momentum || next.momentum) point.momentum = choose(is_early, momentum(point), momentum(next));
      point.shape = choose(is_early, point.shape, next.shape);
      point.floor = choose(is_early, point.floor, next.floor);
      point.follows = choose(is_early, point.follows, next.follows);
    }
    return point;
  }};
}

}  // namespace rondo::optim
