#include <algorithm>
#include <cfloat>

#include "base/fail.h"
#include "rondo/autograd.h"
#include "rondo/ops.h"
#include "rondo/optim.h"

namespace rondo::amp {
namespace {

void check_scaler_options(const GradScalerOptions& options) {
  if (!(options.init_scale > 0 && options.init_scale <= FLT_MAX))
    fail("GradScaler: the scale is {}, but must be positive and finite", options.init_scale);
  if (!(options.growth_factor > 1))
    fail("GradScaler: growth_factor is {}, but must exceed 1", options.growth_factor);
  if (!(options.backoff_factor > 0 && options.backoff_factor < 1))
    fail("GradScaler: backoff_factor is {}, but must lie between 0 and 1", options.backoff_factor);
  if (options.growth_interval < 1 || options.growth_interval > INT32_MAX)
    fail("GradScaler: growth_interval is {}, but must be from 1 to {}", options.growth_interval, INT32_MAX);
}

}  // namespace

GradScaler::GradScaler(const GradScalerOptions& options)
    : enabled_(options.enabled),
      scale_(options.init_scale),
      growth_factor_(options.growth_factor),
      backoff_factor_(options.backoff_factor),
      growth_interval_(static_cast<double>(options.growth_interval), optim::Hyperparameter::Form::Count),
      good_steps_(0, optim::Hyperparameter::Form::Count) {
  check_scaler_options(options);
}

Tensor GradScaler::scale(const Tensor& loss) const {
  return enabled_ ? loss * scale_.tensor(loss.device()) : loss;
}

void GradScaler::unscale_(optim::Optimizer& optimizer) {
  if (!enabled_) return;
  if (std::ranges::count(unscaled_, &optimizer, &Unscaled::optimizer) > 0)
    fail("GradScaler: this optimiser's gradients were already unscaled since the last update()");
  const NoGrad no_grad;
  Tensor inverse, finite;
  for (const optim::ParamGroup& group : optimizer.param_groups()) {
    for (const Tensor& parameter : group.params) {
      const Tensor gradient = parameter.grad();
      if (!gradient.defined() || gradient.numel() == 0) continue;
      if (gradient.dtype() == DType::F16)
        fail("GradScaler: unscaling would lose f16 gradients; keep the weights in f32, and use autocast");
      if (!inverse.defined()) inverse = 1 / scale_.tensor(gradient.device());
      const Tensor is_finite = amax(abs(gradient)).to(DType::F32) <= FLT_MAX;
      finite = finite.defined() ? finite & is_finite : is_finite;
      gradient.mul_(inverse);
    }
  }
  if (!finite.defined())
    fail("GradScaler: no parameter of the optimiser has a gradient; call backward first");
  unscaled_.push_back({&optimizer, ~finite});
}

Tensor GradScaler::begin_step(optim::Optimizer& optimizer) {
  if (!enabled_) return {};
  if (std::ranges::count(unscaled_, &optimizer, &Unscaled::optimizer) == 0) unscale_(optimizer);
  Unscaled& unscaled = *std::ranges::find(unscaled_, &optimizer, &Unscaled::optimizer);
  if (std::exchange(unscaled.stepped, true))
    fail("GradScaler: this optimiser has already stepped since the last update()");
  return unscaled.overflowed;
}

void GradScaler::step(optim::Optimizer& optimizer) { optimizer.step_unless(begin_step(optimizer)); }

void GradScaler::update() {
  if (!enabled_) return;
  if (unscaled_.empty()) fail("GradScaler: update() must follow step()");
  Tensor overflow;
  for (const Unscaled& each : std::exchange(unscaled_, {}))
    overflow = overflow.defined() ? overflow | each.overflowed : each.overflowed;
  const Device& device = overflow.device();
  const Tensor scale = scale_.tensor(device);
  const Tensor good_steps = good_steps_.tensor(device) + 1;
  const Tensor is_due = good_steps >= growth_interval_.tensor(device);
  const Tensor grown = scale * growth_factor_.tensor(device);
  scale_ = where(overflow, scale * backoff_factor_.tensor(device),
                 where(is_due & (grown <= FLT_MAX), grown, scale));
  good_steps_ = where(overflow | is_due, 0, good_steps);
}

void GradScaler::update(const Operand& new_scale) {
  if (!enabled_) return;
  if (new_scale.is_number()) check_scaler_options({.init_scale = new_scale.number()});
  scale_ = new_scale;
  unscaled_.clear();
}

State GradScaler::state_dict() const {
  if (!enabled_) return State::dict();
  return {{"scale", scale_.value()},
          {"growth_factor", growth_factor_.value()},
          {"backoff_factor", backoff_factor_.value()},
          {"growth_interval", static_cast<int64_t>(growth_interval_.value())},
          {"_growth_tracker", static_cast<int64_t>(good_steps_.value())}};
}

void GradScaler::load_state_dict(const State& state) {
  if (!enabled_) return;
  if (state.keys().empty()) fail("GradScaler: the state is empty, as that of a disabled scaler is");
  const GradScalerOptions saved = {state["scale"].number(), state["growth_factor"].number(),
                                   state["backoff_factor"].number(), state["growth_interval"].integer()};
  check_scaler_options(saved);
  good_steps_ = std::clamp<int64_t>(state["_growth_tracker"].integer(), 0, saved.growth_interval - 1);
  scale_ = saved.init_scale;
  growth_factor_ = saved.growth_factor;
  backoff_factor_ = saved.backoff_factor;
  growth_interval_ = saved.growth_interval;
}

}  // namespace rondo::amp
