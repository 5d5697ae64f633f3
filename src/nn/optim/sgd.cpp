#include "base/fail.h"
#include "rondo/ops.h"
#include "rondo/optim.h"

namespace rondo::optim {

SGD::SGD(std::vector<Tensor> params, const SGDOptions& options)
    : Optimizer("SGD",
                {{"lr", options.lr},
                 {"momentum", options.momentum},
                 {"dampening", options.dampening},
                 {"weight_decay", options.weight_decay},
                 {"nesterov", options.nesterov ? 1.0 : 0.0, Hyperparameter::Form::Flag},
                 {"maximize", options.maximize ? 1.0 : 0.0, Hyperparameter::Form::Flag}},
                {"momentum_buffer"}) {
  if (!params.empty()) add_param_group(std::move(params));
}

void SGD::check(const Overrides& values) const {
  if (values.at("nesterov") != 0 && (values.at("momentum") == 0 || values.at("dampening") != 0))
    fail("SGD: Nesterov's method needs momentum, and no dampening");
}

void SGD::update(Cohort& cohort) {
  const ParamGroup& group = cohort.group();
  const auto unless_zero = [&](const char* name) {
    return group[name].is_zero() ? Tensor() : group[name].tensor(cohort.device());
  };
  const Tensor lr = group["lr"].tensor(cohort.device());
  const Tensor decay = unless_zero("weight_decay");
  const Tensor momentum = unless_zero("momentum");
  const Tensor dampening = momentum.defined() ? unless_zero("dampening") : Tensor();
  const bool nesterov = !group["nesterov"].is_zero();
  const bool maximize = !group["maximize"].is_zero();
  // The first gradient fills the buffer undamped.
  const Tensor admitted = dampening.defined() ? where(cohort.count_step() == 1, 1, 1 - dampening) : Tensor();

  for (size_t i = 0; i < cohort.size(); ++i) {
    const Tensor weight = cohort.parameter(i).to(DType::F32);
    Tensor direction = maximize ? -cohort.gradient(i) : cohort.gradient(i);
    if (decay.defined()) direction = direction + decay * weight;
    if (momentum.defined()) {
      const Tensor buffer = cohort.buffer(i, "momentum_buffer");
      const Tensor velocity = momentum * buffer + (admitted.defined() ? admitted * direction : direction);
      cohort.assign(buffer, velocity);
      direction = nesterov ? direction + momentum * velocity : velocity;
    }
    cohort.assign(cohort.parameter(i), weight - lr * direction);
  }
}

}  // namespace rondo::optim
