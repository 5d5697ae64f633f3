// Choosing tokens, and experts.
#include <cmath>

#include "nn/functional/common.h"
#include "rondo/functional_extras.h"
#include "rondo/sorting.h"

namespace rondo {
namespace {

using namespace functional;

void check_choices(std::string_view op, const Tensor& logits) {
  check_floats(op, {logits});
  if (logits.dim() == 0 || logits.size(-1) == 0)
    fail("{}: the last axis of {} has nothing to choose from", op, to_string(logits.shape()));
}

}  // namespace

Tensor decode_greedy(const Tensor& logits) {
  check_choices("decode_greedy", logits);
  return argmax(logits.detach(), -1);
}

Tensor decode_sample(const Tensor& logits, double temperature, const Tensor& uniform) {
  constexpr std::string_view kOp = "decode_sample";
  check_choices(kOp, logits);
  check_floats(kOp, {logits}, {uniform});
  if (!std::isfinite(temperature) || temperature < 0)
    fail("{}: the temperature is {}, but must be finite and not negative", kOp, temperature);
  const Shape batch = ending_in(logits.shape(), 1, {});
  check_shape(kOp, "the uniform numbers", uniform, batch);

  const NoGrad no_grad;
  const Device& device = logits.device();
  const Tensor rows = logits.reshape({numel(batch), logits.size(-1)});
  const Tensor draws = (uniform.defined() ? widen(uniform) : rand(batch, device)).reshape({rows.size(0), 1});
  // The settings that filter nothing: top_k 0, top_p 1 and min_p 0.
  const Tensor column = count_up(5, device);
  const Tensor settings = where(column == 4, draws, where(column == 0, temperature, widen(column == 2)));
  return sample(rows, rows, settings).choice.to(DType::I64).reshape(batch);
}

Tensor route(const Tensor& logits, const RoutingOptions& options) {
  check_choices("route", logits);
  check_positive("route", "the temperature", options.temperature);
  const int64_t experts = logits.size(-1);
  if (options.top_k < 0 || options.top_k > experts)
    fail("route: top_k is {}, but the logits are {}", options.top_k, to_string(logits.shape()));

  Tensor scores = widen(logits);
  if (options.gumbel) scores = scores + gumbel_noise(logits.shape(), logits.device());
  if (options.top_k != 0 && options.top_k != experts) {
    const Sorted best = topk(scores.detach(), options.top_k);
    const Tensor least = best.values.slice(-1, -1, options.top_k);
    const Tensor later = count_up(experts, logits.device()) > best.indices.slice(-1, -1, options.top_k);
    scores = where((scores < least) | ((scores == least) & later), -kInfinite, scores);
  }
  const Tensor soft = softmax(scores / options.temperature).to(logits.dtype());
  return options.hard ? straight_through(is_first_largest(scores, -1), soft) : soft;
}

Tensor mixture_of_experts(const Tensor& x, const Tensor& routing, const Tensor& experts) {
  constexpr std::string_view kOp = "mixture_of_experts";
  check_floats(kOp, {x, routing, experts});
  if (x.dim() == 0 || routing.dim() == 0 ||
      experts.shape() != Shape{routing.size(-1), x.size(-1), x.size(-1)}) {
    fail(
        "{}: expected x [..., width], routing [..., experts] and experts [experts, width, width], got {}, {} "
        "and {}",
        kOp, to_string(x.shape()), to_string(routing.shape()), to_string(experts.shape()));
  }
  check_broadcasts(kOp, "the routing", routing, ending_in(x.shape(), 1, {experts.size(0)}));
  const Tensor answers = widen(linear(widen(x), experts.flatten(0, 1)))
                             .reshape(ending_in(x.shape(), 1, {experts.size(0), x.size(-1)}));
  return (widen(x) + sum(widen(routing).unsqueeze(-1) * answers, -2)).to(x.dtype());
}

}  // namespace rondo
