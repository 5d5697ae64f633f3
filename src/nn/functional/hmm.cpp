// Hidden Markov models. Each step's logarithms are shifted so that the largest is zero, which keeps their
// digits however long the sequence.

#include "nn/functional/common.h"
#include "rondo/functional_extras.h"
#include "rondo/math.h"
#include "rondo/scan.h"

namespace rondo {
namespace {

using namespace functional;

// A constant that brings the largest along `axis` to zero. It is zero where everything is impossible.
Tensor peak_of(const Tensor& x, int axis) {
  const Tensor largest = amax(x.detach(), axis, true);
  return where(largest == -kInfinite, 0, largest);
}

// log-sum-exp. A state that nothing reaches gets a gradient of zero, not NaN.
Tensor log_of_any(const Tensor& x, int axis) {
  const Tensor peak = peak_of(x, axis);
  const Tensor total = sum(exp(x - peak), axis, true);
  return where(total == 0, -kInfinite, log(where(total == 0, 1, total)) + peak).squeeze(axis);
}

struct HmmPass {
  Tensor shifted;  // log alpha [..., steps, states], less the shifts so far.
  Tensor shifts;   // [..., steps, 1]: their running sum.

  Tensor log_likelihood() const {
    return log_of_any(shifted.select(-2, -1), -1) + shifts.select(-2, -1).squeeze(-1);
  }
};

HmmPass pass_forward(std::string_view op, const Tensor& initial, const Tensor& transition,
                     const Tensor& emission) {
  check_floats(op, {emission, initial, transition});
  if (emission.dim() < 2 || emission.size(-1) == 0 || emission.size(-2) == 0)
    fail("{}: expected emissions [..., steps, states], neither zero, got {}", op,
         to_string(emission.shape()));
  const int64_t states = emission.size(-1);
  check_shape(op, "the initial states", initial, {states});
  check_shape(op, "the transitions", transition, {states, states});

  std::vector<Tensor> steps = unbind(widen(emission), -2);
  std::vector<Tensor> shifts;
  for (size_t t = 0; t < steps.size(); ++t) {
    const Tensor prior = t == 0 ? initial : log_of_any(steps[t - 1].unsqueeze(-1) + transition, -2);
    const Tensor alpha = prior + steps[t];
    shifts.push_back(peak_of(alpha, -1));
    steps[t] = alpha - shifts[t];
  }
  return {stack(steps, -2), cumsum(stack(shifts, -2), -2)};
}

// log beta [..., steps, states], but for a shift at each step.
Tensor pass_backward(const Tensor& transition, const Tensor& emission) {
  const std::vector<Tensor> observed = unbind(emission, -2);
  std::vector<Tensor> steps(observed.size(), zeros_like(observed[0]));
  for (size_t t = steps.size() - 1; t > 0; --t) {
    const Tensor beta = log_of_any(transition + (observed[t] + steps[t]).unsqueeze(-2), -1);
    steps[t - 1] = beta - peak_of(beta, -1);
  }
  return stack(steps, -2);
}

}  // namespace

HmmForward hmm_forward(const Tensor& log_initial, const Tensor& log_transition, const Tensor& log_emission) {
  const HmmPass pass = pass_forward("hmm_forward", log_initial, log_transition, log_emission);
  const DType type = log_emission.dtype();
  return {(pass.shifted + pass.shifts).to(type), pass.log_likelihood().to(type)};
}

HmmCounts hmm_expected_counts(const Tensor& log_initial, const Tensor& log_transition,
                              const Tensor& log_emission) {
  const HmmPass pass = pass_forward("hmm_expected_counts", log_initial, log_transition, log_emission);
  const Tensor emission = widen(log_emission);
  const Tensor beta = pass_backward(log_transition, emission);
  const Tensor before = pass.shifted.slice(-2, 0, -1).unsqueeze(-1);
  const Tensor after = (emission + beta).slice(-2, 1, emission.size(-2)).unsqueeze(-2);
  const Tensor moves = before + log_transition + after;  // [..., steps - 1, from, to].
  const DType type = log_emission.dtype();
  return {softmax(pass.shifted + beta).to(type),
          sum(softmax(moves.flatten(-2)).reshape(moves.shape()), -3).to(type),
          pass.log_likelihood().to(type)};
}

}  // namespace rondo
