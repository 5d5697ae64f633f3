#include <algorithm>

#include "base/fail.h"
#include "nn/optim/curve.h"

namespace rondo::optim {
namespace {

using Curve = LRScheduler::Curve;
using Point = LRScheduler::Point;

// Twice the longest still fits a count.
void check_epochs(std::string_view name, int64_t epochs, int64_t fewest = 1) {
  constexpr int64_t kMost = INT32_MAX / 2;
  if (epochs < fewest || epochs > kMost)
    fail("{} is {}, but must be from {} to {}", name, epochs, fewest, kMost);
}

void check_fraction(std::string_view name, double value) {
  if (!(value >= 0 && value <= 1)) fail("{} is {}, but must be from 0 to 1", name, value);
}

void check_gamma(std::string_view schedule, double gamma) {
  if (!(gamma >= 0)) fail("{}: gamma is {}, but must not be negative", schedule, gamma);
}

Number as_number(int64_t count) { return static_cast<double>(count); }

Number epoch_within(const Number& epoch, int64_t period) {
  return epoch - quotient(epoch, period) * as_number(period);
}

Curve step_curve(int64_t step_size, double gamma) {
  check_epochs("StepLR: step_size", step_size);
  check_gamma("StepLR", gamma);
  return {[=](const Number& epoch, size_t) { return Point{power(gamma, quotient(epoch, step_size))}; }};
}

Curve multi_step_curve(std::vector<int64_t> milestones, double gamma) {
  check_gamma("MultiStepLR", gamma);
  for (const int64_t milestone : milestones) check_epochs("MultiStepLR: a milestone", milestone, 0);
  std::ranges::sort(milestones);
  return {[=](const Number& epoch, size_t) {
    Number shape = 1;
    double factor = 1;
    for (const int64_t milestone : milestones)
      shape = choose(epoch < as_number(milestone), shape, factor *= gamma);
    return Point{shape};
  }};
}

Curve exponential_curve(double gamma) {
  check_gamma("ExponentialLR", gamma);
  return {[=](const Number& epoch, size_t) { return Point{power(gamma, epoch)}; }};
}

Curve constant_curve(double factor, int64_t total_iters) {
  check_fraction("ConstantLR: factor", factor);
  check_epochs("ConstantLR: total_iters", total_iters, 0);
  return {
      [=](const Number& epoch, size_t) { return Point{choose(epoch < as_number(total_iters), factor, 1)}; }};
}

Curve linear_curve(double start, double end, int64_t total_iters) {
  check_fraction("LinearLR: start_factor", start);
  check_fraction("LinearLR: end_factor", end);
  check_epochs("LinearLR: total_iters", total_iters, 0);
  const Number total = as_number(total_iters);
  return {[=](const Number& epoch, size_t) {
    if (total_iters == 0) return Point{end};
    return Point{choose(epoch < total, (start * (total - epoch) + end * epoch) / total, end)};
  }};
}

Curve cosine_curve(int64_t t_max, double eta_min) {
  check_epochs("CosineAnnealingLR: T_max", t_max);
  return {[=](const Number& epoch, size_t) {
    return Point{half_cosine(epoch_within(epoch, 2 * t_max) / as_number(t_max)), eta_min};
  }};
}

Curve warm_restarts_curve(int64_t t_0, int64_t t_mult, double eta_min) {
  check_epochs("CosineAnnealingWarmRestarts: T_0", t_0);
  check_epochs("CosineAnnealingWarmRestarts: T_mult", t_mult);
  return {[=](const Number& epoch, size_t) {
    Number elapsed = t_mult == 1 ? epoch_within(epoch, t_0) : epoch;
    Number length = as_number(t_0);
    for (int64_t start = t_0, period = t_0; t_mult > 1 && start < INT32_MAX; start += period) {
      period *= t_mult;
      const Number is_early = epoch < as_number(start);
      elapsed = choose(is_early, elapsed, epoch - as_number(start));
      length = choose(is_early, length, as_number(period));
    }
    return Point{half_cosine(elapsed / length), eta_min, false};
  }};
}

// A value that passes through `knots`, each at its epoch.
Number anneal(const Number& epoch, const std::vector<double>& epochs, const std::vector<double>& knots,
              bool linear) {
  Number value = knots[0];
  for (size_t i = 1; i < knots.size(); ++i) {
    const double length = epochs[i] - epochs[i - 1];
    const Number done = length > 0 ? (epoch - epochs[i - 1]) / length : 1;
    const Number between = knots[i] + (knots[i - 1] - knots[i]) * (linear ? 1 - done : half_cosine(done));
    value = i == 1 ? between : choose(epochs[i - 1] < epoch, between, value);
  }
  return value;
}

Curve one_cycle_curve(Optimizer& optimizer, const OneCycleOptions& options) {
  check_epochs("OneCycleLR: total_steps", options.total_steps);
  check_fraction("OneCycleLR: pct_start", options.pct_start);
  if (!(options.div_factor > 0 && options.final_div_factor > 0))
    fail("OneCycleLR: div_factor and final_div_factor must be positive");
  for (ParamGroup& group : optimizer.param_groups()) {
    if (options.cycle_momentum && momentum_of(group) == nullptr)
      fail("OneCycleLR: cycle_momentum needs an optimiser with momentum or betas");
  }
  const std::vector<double> peaks = for_each_group("OneCycleLR: max_lr", options.max_lr, optimizer);
  const std::vector<double> lows =
      for_each_group("OneCycleLR: base_momentum", options.base_momentum, optimizer);
  const std::vector<double> highs =
      for_each_group("OneCycleLR: max_momentum", options.max_momentum, optimizer);
  std::vector<double> starts = peaks;
  for (double& start : starts) start /= options.div_factor;

  const auto total = static_cast<double>(options.total_steps);
  const double top = options.pct_start * total - 1;
  const auto knots = [three_phase = options.three_phase](double first, double second, double third,
                                                         double last) {
    return three_phase ? std::vector{first, second, third, last} : std::vector{first, second, last};
  };
  const std::vector<double> epochs = knots(0, top, 2 * top, total - 1);
  const auto at = [=](const Number& asked, size_t i) {
    if (asked.is_known() && asked.value() > total)
      fail("OneCycleLR: this is step {}, but total_steps is {}", asked.value(), total);
    const Number epoch = choose(asked < total, asked, total);
    const Number rate =
        anneal(epoch, epochs, knots(starts[i], peaks[i], starts[i], starts[i] / options.final_div_factor),
               options.linear);
    // The line goes on for a step past its end, where it would be negative.
    Point point = {0, choose(rate < 0, 0, rate), false};
    if (options.cycle_momentum)
      point.momentum = anneal(epoch, epochs, knots(highs[i], lows[i], highs[i], highs[i]), options.linear);
    return point;
  };
  return {at, starts};
}

}  // namespace

StepLR::StepLR(Optimizer& optimizer, int64_t step_size, double gamma, int64_t last_epoch)
    : LRScheduler(optimizer, step_curve(step_size, gamma), last_epoch) {}

MultiStepLR::MultiStepLR(Optimizer& optimizer, const std::vector<int64_t>& milestones, double gamma,
                         int64_t last_epoch)
    : LRScheduler(optimizer, multi_step_curve(milestones, gamma), last_epoch) {}

ExponentialLR::ExponentialLR(Optimizer& optimizer, double gamma, int64_t last_epoch)
    : LRScheduler(optimizer, exponential_curve(gamma), last_epoch) {}

ConstantLR::ConstantLR(Optimizer& optimizer, double factor, int64_t total_iters, int64_t last_epoch)
    : LRScheduler(optimizer, constant_curve(factor, total_iters), last_epoch) {}

LinearLR::LinearLR(Optimizer& optimizer, double start_factor, double end_factor, int64_t total_iters,
                   int64_t last_epoch)
    : LRScheduler(optimizer, linear_curve(start_factor, end_factor, total_iters), last_epoch) {}

CosineAnnealingLR::CosineAnnealingLR(Optimizer& optimizer, int64_t t_max, double eta_min, int64_t last_epoch)
    : LRScheduler(optimizer, cosine_curve(t_max, eta_min), last_epoch) {}

CosineAnnealingWarmRestarts::CosineAnnealingWarmRestarts(Optimizer& optimizer, int64_t t_0, int64_t t_mult,
                                                         double eta_min, int64_t last_epoch)
    : LRScheduler(optimizer, warm_restarts_curve(t_0, t_mult, eta_min), last_epoch) {}

OneCycleLR::OneCycleLR(Optimizer& optimizer, const OneCycleOptions& options, int64_t last_epoch)
    : LRScheduler(optimizer, one_cycle_curve(optimizer, options), last_epoch) {}

LambdaLR::LambdaLR(Optimizer& optimizer, const std::function<double(int64_t)>& factor, int64_t last_epoch)
    : LambdaLR(
          optimizer,
          [factor](const Operand& epoch, size_t) -> Operand {
            if (!epoch.is_number()) {
              fail(
                  "LambdaLR: a function of numbers cannot run on replay; step the schedule outside the "
                  "compiled function, or give it a function of an Operand and a group");
            }
            return factor(static_cast<int64_t>(epoch.number()));
          },
          last_epoch) {}

LambdaLR::LambdaLR(Optimizer& optimizer, const std::function<Operand(const Operand&, size_t)>& factor,
                   int64_t last_epoch)
    : LRScheduler(optimizer, {[factor](const Number& epoch, size_t group) {
                    Number shape(factor(epoch.operand(), group));
                    if (epoch.is_known() && !shape.is_known()) shape = shape.tensor().item();
                    return Point{shape, 0, false};
                  }},
                  last_epoch) {}

}  // namespace rondo::optim
