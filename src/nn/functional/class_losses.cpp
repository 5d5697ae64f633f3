// Losses over classes. Neither pass stores anything as large as the logits but their gradient.
#include "nn/functional/common.h"
#include "rondo/functional_extras.h"

namespace rondo {
namespace {

using namespace functional;

// The input with its classes last.
Tensor classes_last(std::string_view op, const Tensor& input, const ClassLossOptions& options) {
  check_floats(op, {input}, {options.weight});
  check_rank(op, input, 1, kAnyRank, "[classes] or [batch, classes, ...]");
  check_fraction(op, "label_smoothing", options.label_smoothing);
  Tensor rows = input;
  for (int axis = 1; axis + 1 < input.dim(); ++axis) rows = rows.transpose(axis, axis + 1);
  if (rows.size(-1) == 0) fail("{}: the input {} has no classes", op, to_string(input.shape()));
  check_shape(op, "the weight", options.weight, {rows.size(-1)});
  if (is_grad_enabled() && options.weight.defined() && options.weight.requires_grad())
    fail("{}: the weight of the classes cannot have a gradient", op);
  return rows;
}

// What each row's class says about it. All of these are [..., 1].
struct ClassTargets {
  ClassTargets(std::string_view op, const Tensor& input, const Tensor& rows, const Tensor& target,
               const ClassLossOptions& options) {
    check_indices(op, "the target", target, rows);
    if (target.shape() != ending_in(rows.shape(), 1, {})) {
      fail("{}: an input {} needs a target {}, got {}", op, to_string(input.shape()),
           to_string(ending_in(rows.shape(), 1, {})), to_string(target.shape()));
    }
    classes = target.to(DType::I32).unsqueeze(-1);
    counts = classes != options.ignore_index;
    weight = options.weight.defined() ? widen(index_select(options.weight, 0, classes))
                                      : ones(classes.shape(), DType::F32, rows.device());
    weight = where(is_below(classes, rows.size(-1)), weight, kNotANumber);
  }

  // The mean is weighted.
  Tensor reduce(std::string_view op, const Tensor& losses, LossReduction reduction,
                const Tensor& input) const {
    if (reduction != LossReduction::Mean) return finish_loss(op, losses.squeeze(-1), reduction, input);
    return finish_loss(op, sum(losses) / sum(where(counts, weight, 0)), LossReduction::None, input);
  }

  Tensor classes;
  Tensor counts;  // False if it is ignored.
  Tensor weight;  // NaN if it is out of range.
};

Tensor is_target_class(const Tensor& classes, int64_t count) {
  return count_up(count, classes.device()) == classes;
}

// The log-sum-exp is largest + log_total. Kept apart, the two lose no digits to large logits.
Tensor log_total_of(const Tensor& logits, const Tensor& largest) {
  return log(sum(exp(logits - largest), -1, true));
}

// Each row's loss, as [..., 1].
Tensor cross_entropy_of_rows(const Tensor& rows, const ClassTargets& targets,
                             const ClassLossOptions& options) {
  const double smoothing = options.label_smoothing;
  const double share = smoothing / static_cast<double>(rows.size(-1));
  const Tensor fixed = widen(rows.detach());
  const Tensor largest = amax(fixed, -1, true);
  const Tensor log_total = log_total_of(fixed, largest);

  const auto forward = [&] {
    const Tensor picked = widen(gather(rows, -1, targets.classes));
    Tensor losses = targets.weight * (log_total + (largest - picked));
    if (smoothing > 0) {
      Tensor all = log_total - (fixed - largest);
      if (options.weight.defined()) all = all * widen(options.weight);
      losses = (1 - smoothing) * losses + share * sum(all, -1, true);
    }
    return std::vector{where(targets.counts, losses, 0)};
  };
  const auto rule = [=](const Backward& pass) -> std::vector<Tensor> {
    const Tensor logits = widen(pass.inputs[0]);
    const Tensor& classes = pass.inputs[1];
    const Tensor& counts = pass.inputs[2];
    const Tensor class_weights = widen(pass.inputs[4]);
    // A gradient of this gradient must see how the total depends on the logits.
    const Tensor total = is_grad_enabled() ? log_total_of(logits, largest) : log_total;
    const Tensor chance = exp(logits - largest - total);
    const Tensor factor = where(counts, pass.gradients[0] * pass.inputs[3], 0);
    Tensor gradient = factor * where(is_target_class(classes, logits.size(-1)), chance - 1, chance);
    if (smoothing > 0) {
      const Tensor spread = class_weights.defined() ? chance * sum(class_weights) - class_weights
                                                    : chance * logits.size(-1) - 1;
      gradient = (1 - smoothing) * gradient + where(counts, share * pass.gradients[0], 0) * spread;
    }
    return {gradient, {}, {}, {}, {}};
  };
  return custom_gradient("cross_entropy",
                         {rows, targets.classes, targets.counts, targets.weight, options.weight},
                         Saves::Inputs, forward, rule)[0];
}

Tensor cross_entropy_with_probabilities(const Tensor& logits, const Tensor& rows, const Tensor& target,
                                        const ClassLossOptions& options) {
  constexpr std::string_view kOp = "cross_entropy";
  check_same_device(kOp, logits, target);
  if (target.shape() != logits.shape()) {
    fail("{}: the target {} must hold integers, or probabilities in the input's shape {}", kOp,
         described(target), to_string(logits.shape()));
  }
  if (options.ignore_index >= 0) fail("{}: a target of probabilities cannot have an ignore_index", kOp);
  Tensor wanted = widen(classes_last(kOp, target, options));
  if (const double smoothing = options.label_smoothing; smoothing > 0)
    wanted = (1 - smoothing) * wanted + smoothing / static_cast<double>(rows.size(-1));
  if (options.weight.defined()) wanted = wanted * widen(options.weight);
  return finish_loss(kOp, -sum(wanted * log_softmax(widen(rows)), -1), options.reduction, logits);
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& target, const ClassLossOptions& options) {
  constexpr std::string_view kOp = "cross_entropy";
  const Tensor rows = classes_last(kOp, logits, options);
  if (target.defined() && is_float(target.dtype()))
    return cross_entropy_with_probabilities(logits, rows, target, options);
  const ClassTargets targets(kOp, logits, rows, target, options);
  return targets.reduce(kOp, cross_entropy_of_rows(rows, targets, options), options.reduction, logits);
}

Tensor policy_gradient_loss(const Tensor& logits, const Tensor& actions, const Tensor& advantages,
                            const ClassLossOptions& options) {
  constexpr std::string_view kOp = "policy_gradient_loss";
  const Tensor rows = classes_last(kOp, logits, options);
  const ClassTargets targets(kOp, logits, rows, actions, options);
  check_floats(kOp, {logits, advantages});
  check_shape(kOp, "the advantages", advantages, actions.shape());
  const Tensor losses = cross_entropy_of_rows(rows, targets, options) * widen(advantages).unsqueeze(-1);
  return targets.reduce(kOp, losses, options.reduction, logits);
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const ClassLossOptions& options) {
  constexpr std::string_view kOp = "nll_loss";
  const Tensor rows = classes_last(kOp, log_probabilities, options);
  if (options.label_smoothing != 0) fail("{}: only cross_entropy has label smoothing", kOp);
  const ClassTargets targets(kOp, log_probabilities, rows, target, options);
  const auto forward = [&] {
    return std::vector{where(targets.counts, -targets.weight * widen(gather(rows, -1, targets.classes)), 0)};
  };
  const auto rule = [classes = targets.classes.clone(), counts = targets.counts, weight = targets.weight,
                     count = rows.size(-1)](const Backward& pass) {
    const Tensor hit = counts & (is_target_class(classes, count) | is_not_a_number(weight));
    return std::vector{where(hit, -weight * pass.gradients[0], 0)};
  };
  const Tensor losses = custom_gradient(kOp, {rows}, Saves::Nothing, forward, rule)[0];
  return targets.reduce(kOp, losses, options.reduction, log_probabilities);
}

Tensor distillation_loss(const Tensor& student, const Tensor& teacher, const Tensor& target,
                         double temperature, double alpha, LossReduction reduction) {
  constexpr std::string_view kOp = "distillation_loss";
  check_floats(kOp, {student, teacher});
  check_rank(kOp, student, 2, 2, "logits [batch, classes]");
  check_shape(kOp, "the teacher's logits", teacher, student.shape());
  check_positive(kOp, "the temperature", temperature);
  check_fraction(kOp, "alpha", alpha);
  const Tensor rows = classes_last(kOp, student, {});
  const Tensor hard = cross_entropy_of_rows(rows, ClassTargets(kOp, student, rows, target, {}), {});

  const Tensor wanted = log_softmax(widen(teacher) / temperature);
  const Tensor given = log_softmax(widen(student) / temperature);
  const Tensor soft = sum(exp(wanted) * where(wanted == -kInfinite, 0, wanted - given), -1);
  return finish_loss(kOp, (1 - alpha) * hard.squeeze(-1) + alpha * temperature * temperature * soft,
                     reduction, student);
}

}  // namespace rondo
