// Losses that compare elements, or vectors.
#include <functional>

#include "nn/functional/common.h"
#include "rondo/functional_extras.h"
#include "rondo/math.h"

namespace rondo {
namespace {

using namespace functional;

void check_compared(std::string_view op, const Tensor& input, const Tensor& target) {
  check_floats(op, {input});
  check_same_device(op, input, target);
  broadcast_shapes(op, input.shape(), target.shape());
}

Tensor residual_of(std::string_view op, const Tensor& input, const Tensor& target) {
  check_compared(op, input, target);
  return widen(input) - widen(target);
}

// Half the square within `delta` of zero, and straight beyond.
Tensor huber_of(const Tensor& residual, double delta) {
  const Tensor near = abs(residual) < delta;
  const Tensor small = where(near, residual, 0);
  return where(near, 0.5 * small * small, delta * (abs(residual) - 0.5 * delta));
}

void check_binary(std::string_view op, const Tensor& input, const Tensor& target, const Tensor& weight) {
  check_floats(op, {input, target}, {weight});
  check_shape(op, "the target", target, input.shape());
  check_broadcasts(op, "the weight", weight, input.shape());
}

Tensor weighted_by(const Tensor& losses, const Tensor& weight) {
  return weight.defined() ? losses * widen(weight) : losses;
}

// `offset` gives what is added to the scores of some classes, if it is set.
Tensor sampled_loss(std::string_view op, const Tensor& hidden, const Tensor& weight, const Tensor& target,
                    const Tensor& negatives, const std::function<Tensor(const Tensor&)>& offset,
                    LossReduction reduction) {
  check_floats(op, {hidden, weight});
  check_indices(op, "the target", target, hidden);
  check_indices(op, "the negatives", negatives, hidden);
  if (hidden.dim() != 2 || weight.dim() != 2 || hidden.size(1) != weight.size(1)) {
    fail("{}: expected hidden [batch, width] and weight [classes, width], got {} and {}", op,
         to_string(hidden.shape()), to_string(weight.shape()));
  }
  check_shape(op, "the target", target, {hidden.size(0)});
  if (negatives.dim() != 1 && (negatives.dim() != 2 || negatives.size(0) != hidden.size(0))) {
    fail("{}: hidden {} needs negatives [batch, k] or [k], got {}", op, to_string(hidden.shape()),
         to_string(negatives.shape()));
  }
  const auto score = [&](const Tensor& classes) {
    const Tensor rows = widen(embedding(classes, weight));
    const Tensor dots =
        classes.dim() == 1 ? linear_in_f32(hidden, rows) : sum(widen(hidden).unsqueeze(1) * rows, -1);
    return offset ? dots + offset(classes) : dots;
  };
  const Tensor losses =
      -logsigmoid(score(target.unsqueeze(1))).squeeze(1) - sum(logsigmoid(-score(negatives)), -1);
  return finish_loss(op, losses, reduction, hidden);
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, LossReduction reduction) {
  return finish_loss("mse_loss", square(residual_of("mse_loss", input, target)), reduction, input);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, LossReduction reduction) {
  return finish_loss("l1_loss", abs(residual_of("l1_loss", input, target)), reduction, input);
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, LossReduction reduction, double beta) {
  constexpr std::string_view kOp = "smooth_l1_loss";
  if (!(beta >= 0)) fail("{}: beta is {}, but must not be negative", kOp, beta);
  const Tensor residual = residual_of(kOp, input, target);
  return finish_loss(kOp, beta == 0 ? abs(residual) : huber_of(residual, beta) / beta, reduction, input);
}

Tensor huber_loss(const Tensor& input, const Tensor& target, LossReduction reduction, double delta) {
  constexpr std::string_view kOp = "huber_loss";
  check_positive(kOp, "delta", delta);
  return finish_loss(kOp, huber_of(residual_of(kOp, input, target), delta), reduction, input);
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight,
                            LossReduction reduction) {
  constexpr std::string_view kOp = "binary_cross_entropy";
  check_binary(kOp, input, target, weight);
  const auto log_yes = [](const Tensor& p) { return maximum(log(p), -100); };
  const auto log_no = [](const Tensor& p) { return maximum(log1p(-p), -100); };
  const auto forward = [&] {
    const Tensor p = widen(input);
    const Tensor losses = -widen(target) * log_yes(p) - (1 - widen(target)) * log_no(p);
    return std::vector{where((p >= 0) & (p <= 1), losses, kNotANumber)};
  };
  const auto rule = [=](const Backward& pass) -> std::vector<Tensor> {
    const Tensor p = widen(pass.inputs[0]);
    const Tensor& gradient = pass.gradients[0];
    return {gradient * (p - widen(pass.inputs[1])) / maximum(p * (1 - p), 1e-12),
            pass.needed[1] ? gradient * (log_no(p) - log_yes(p)) : Tensor()};
  };
  const Tensor losses = custom_gradient(kOp, {input, target}, Saves::Inputs, forward, rule)[0];
  return finish_loss(kOp, weighted_by(losses, weight), reduction, input);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const Tensor& weight,
                                        LossReduction reduction, const Tensor& pos_weight) {
  constexpr std::string_view kOp = "binary_cross_entropy_with_logits";
  check_binary(kOp, logits, target, weight);
  check_floats(kOp, {logits}, {pos_weight});
  check_broadcasts(kOp, "pos_weight", pos_weight, logits.shape());
  const Tensor x = widen(logits);
  const Tensor losses =
      -weighted_by(widen(target), pos_weight) * logsigmoid(x) - (1 - widen(target)) * logsigmoid(-x);
  return finish_loss(kOp, weighted_by(losses, weight), reduction, logits);
}

Tensor kl_div(const Tensor& input, const Tensor& target, LossReduction reduction, bool log_target) {
  constexpr std::string_view kOp = "kl_div";
  check_compared(kOp, input, target);
  check_float(kOp, target);
  const Tensor wanted = widen(target);
  const Tensor losses = log_target ? exp(wanted) * (wanted - widen(input))
                                   : wanted * (log(where(wanted == 0, 1, wanted)) - widen(input));
  if (reduction != LossReduction::BatchMean) return finish_loss(kOp, losses, reduction, input);
  return finish_loss(kOp, sum(losses) / (input.dim() == 0 ? 1 : input.size(0)), LossReduction::None, input);
}

Tensor cosine_embedding_loss(const Tensor& a, const Tensor& b, const Tensor& target, double margin,
                             LossReduction reduction) {
  constexpr std::string_view kOp = "cosine_embedding_loss";
  check_floats(kOp, {a, b});
  check_same_device(kOp, a, target);
  if (target.dim() > 1 || a.dim() != target.dim() + 1 || b.dim() != a.dim()) {
    fail("{}: expected inputs [batch, width] and a target [batch], got {}, {} and {}", kOp,
         to_string(a.shape()), to_string(b.shape()), to_string(target.shape()));
  }
  broadcast_shapes(kOp, ending_in(broadcast_shapes(kOp, a.shape(), b.shape()), 1, {}), target.shape());
  const auto inverse_length = [](const Tensor& x) { return rsqrt(sum(square(widen(x)), -1) + 1e-12); };
  const Tensor cosine = sum(widen(a) * widen(b), -1) * inverse_length(a) * inverse_length(b);
  const Tensor apart = where(cosine < margin, 0, cosine - margin);
  return finish_loss(kOp, where(target == 1, 1 - cosine, where(target == -1, apart, 0)), reduction, a);
}

Tensor contrastive_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negatives, double margin,
                        LossReduction reduction) {
  constexpr std::string_view kOp = "contrastive_loss";
  check_floats(kOp, {anchor, positive, negatives});
  check_rank(kOp, anchor, 2, 2, "an anchor [batch, width]");
  check_shape(kOp, "the positive", positive, anchor.shape());
  const bool shared = negatives.dim() == 2;
  if ((!shared && (negatives.dim() != 3 || negatives.size(0) != anchor.size(0))) ||
      negatives.size(-1) != anchor.size(1) || negatives.size(-2) == 0) {
    fail("{}: an anchor {} needs negatives [batch, count, width] or [count, width], got {}", kOp,
         to_string(anchor.shape()), to_string(negatives.shape()));
  }
  const auto unit = [](const Tensor& x) { return normalize(widen(x), 2, -1, 1e-8); };
  const Tensor direction = unit(anchor);
  const Tensor against =
      shared ? linear_in_f32(direction, unit(negatives)) : sum(direction.unsqueeze(1) * unit(negatives), -1);
  const Tensor losses = relu(margin - sum(direction * unit(positive), -1) + amax(against, -1));
  return finish_loss(kOp, losses, reduction, anchor);
}

Tensor sampled_bce_loss(const Tensor& hidden, const Tensor& weight, const Tensor& target,
                        const Tensor& negatives, LossReduction reduction) {
  return sampled_loss("sampled_bce_loss", hidden, weight, target, negatives, {}, reduction);
}

Tensor nce_loss(const Tensor& hidden, const Tensor& weight, const Tensor& bias, const Tensor& target,
                const Tensor& negatives, const Tensor& noise, LossReduction reduction) {
  constexpr std::string_view kOp = "nce_loss";
  check_floats(kOp, {weight, noise}, {bias});
  check_rank(kOp, weight, 2, 2, "a weight [classes, width]");
  check_shape(kOp, "the bias", bias, {weight.size(0)});
  check_shape(kOp, "the noise", noise, {weight.size(0)});
  const auto offset = [&](const Tensor& classes) {
    const Tensor correction = -log(negatives.size(-1) * widen(index_select(noise, 0, classes)));
    return bias.defined() ? correction + widen(index_select(bias, 0, classes)) : correction;
  };
  return sampled_loss(kOp, hidden, weight, target, negatives, offset, reduction);
}

}  // namespace rondo
