#include <limits>

#include "base/fail.h"
#include "nn/optim/number.h"
#include "rondo/autograd.h"
#include "rondo/lr_scheduler.h"
#include "rondo/program.h"

namespace rondo::optim {

ReduceLROnPlateau::ReduceLROnPlateau(Optimizer& optimizer, PlateauOptions options)
    : optimizer_(optimizer),
      options_(std::move(options)),
      best_((options_.maximize ? -1 : 1) * std::numeric_limits<double>::infinity()),
      epoch_(0, Hyperparameter::Form::Count),
      bad_epochs_(0, Hyperparameter::Form::Count),
      cooldown_(0, Hyperparameter::Form::Count) {
  if (!(options_.factor >= 0 && options_.factor < 1))
    fail("ReduceLROnPlateau: factor is {}, but must be from 0 to below 1", options_.factor);
  if (!std::in_range<int32_t>(options_.cooldown))
    fail("ReduceLROnPlateau: cooldown {} is too long", options_.cooldown);
  for_each_group("ReduceLROnPlateau: min_lr", options_.min_lr, optimizer);
}

void ReduceLROnPlateau::step(const Operand& metric) {
  if (is_tracing() && metric.is_number())
    fail(
        "ReduceLROnPlateau: in a compiled function the metric must be a tensor: every replay would repeat a "
        "number");
  if (!metric.is_number() && metric.tensor().numel() != 1)
    fail("ReduceLROnPlateau: the metric is one number, but got shape {}", to_string(metric.tensor().shape()));
  const std::vector<double> floors = for_each_group("ReduceLROnPlateau: min_lr", options_.min_lr, optimizer_);
  const NoGrad no_grad;
  const Ledger ledger(optimizer_);
  const Number current = metric.is_number() ? Number(metric.number())
                         : is_tracing()     ? Number(metric.tensor().reshape({}).to(DType::F32))
                                            : Number(metric.tensor().item());

  const Number best = ledger.read(best_);
  const double margin = options_.maximize ? options_.threshold : -options_.threshold;
  const Number bar = options_.relative_threshold ? best * (1 + margin) : best + margin;
  const Number improved = options_.maximize ? bar < current : current < bar;
  const Number cooldown = ledger.read(cooldown_);
  const Number is_cooling = 0 < cooldown;
  const Number bad_epochs = choose(is_cooling, 0, choose(improved, 0, ledger.read(bad_epochs_) + 1));
  const Number is_stuck = static_cast<double>(options_.patience) < bad_epochs;

  for (size_t i = 0; i < floors.size(); ++i) {
    Hyperparameter& lr = optimizer_.param_groups()[i]["lr"];
    const Number old = ledger.read(lr);
    const Number lowered = choose(old * options_.factor < floors[i], floors[i], old * options_.factor);
    ledger.write(lr, choose(both(is_stuck, options_.eps < old - lowered), lowered, old));
  }
  ledger.write(best_, choose(improved, current, best));
  ledger.write(bad_epochs_, choose(is_stuck, 0, bad_epochs));
  ledger.write(cooldown_,
               choose(is_stuck, static_cast<double>(options_.cooldown), choose(is_cooling, cooldown - 1, 0)));
  ledger.write(epoch_, ledger.read(epoch_) + 1);
}

State ReduceLROnPlateau::state_dict() const {
  return {{"best", best_.value()},
          {"last_epoch", static_cast<int64_t>(epoch_.value())},
          {"num_bad_epochs", static_cast<int64_t>(bad_epochs_.value())},
          {"cooldown_counter", static_cast<int64_t>(cooldown_.value())}};
}

void ReduceLROnPlateau::load_state_dict(const State& state) {
  const double best = state["best"].number();
  const std::array counts = {state["last_epoch"].integer(), state["num_bad_epochs"].integer(),
                             state["cooldown_counter"].integer()};
  for (const int64_t count : counts) {
    if (!std::in_range<int32_t>(count)) fail("ReduceLROnPlateau: the saved count {} is too large", count);
  }
  best_ = best;
  epoch_ = counts[0];
  bad_epochs_ = counts[1];
  cooldown_ = counts[2];
}

}  // namespace rondo::optim
