#include <algorithm>
#include <cmath>

#include "base/parallel.h"
#include "reference/calls/attention_problem.h"
#include "reference/calls/calls.h"

namespace rondo::reference {

Row AttentionProblem::row(size_t input, int64_t batch, int64_t head, int64_t token) const {
  const Shape& shape = node_.inputs[input]->shape;
  const int64_t index = (batch % shape[0] * shape[1] + head % shape[1]) * shape[2] + token % shape[2];
  return Row(in_[input]).subspan(index * shape[3], shape[3]);
}

Number AttentionProblem::dot(Row a, Row b) {
  Sum sum;
  for (size_t e = 0; e < a.size(); ++e) sum.add_product(a[e], b[e]);
  return sum.total_of_random_signs();
}

Array AttentionProblem::weights(int64_t batch, int64_t head, int64_t query) const {
  Array scores(call.keys, {-kInfinity});
  double top = -kInfinity;
  for (int64_t key = std::max<int64_t>(query + call.lowest, 0);
       key < std::min(query + call.highest + 1, call.keys); ++key) {
    Number bias;
    for (size_t i = 0; i < call.biases; ++i)
      bias = bias + row(graph::Attention::kFirstBias + i, batch, head, query)[key];
    const Number product = dot(row(graph::Attention::kQuery, batch, head, query),
                               row(graph::Attention::kKey, batch, head / call.group(), key));
    scores[key] = product * Number{call.scale} + bias;
    top = std::isnan(scores[key].value) ? kInfinity : std::max(top, scores[key].value);
  }
  if (top == -kInfinity) return Array(call.keys);
  if (top == kInfinity) return Array(call.keys, {kNan});

  // A kernel may convert scores and their log-sum-exp to base 2, and the second back and forth.
  Sum total;
  for (Number& score : scores) {
    if (score.value - top < -200) {
      score = {};
      continue;
    }
    score.error += 2 * kEpsilon * (std::abs(top) + std::log(static_cast<double>(call.keys)));
    score = apply(Op::Exp, DType::F32, score - Number{top});
    total.add(score);
  }
  for (Number& score : scores) {
    if (score.value != 0 || score.error != 0) score = score / total.total_of_random_signs();
  }
  return scores;
}

Number AttentionProblem::kept(int64_t batch, int64_t head, int64_t query, int64_t key) const {
  if (!call.drops) return {1};
  const Array& seed = in_[call.seed_input()];
  if (seed[0].error != 0 || seed[1].error != 0) return kAnything;
  const uint32_t row_seed =
      graph::dropout::row_seed(static_cast<uint32_t>((batch * call.heads + head) * call.queries + query),
                               static_cast<uint32_t>(seed[0].value), static_cast<uint32_t>(seed[1].value));
  const uint32_t bits =
      graph::dropout::scramble(row_seed + static_cast<uint32_t>(key) * graph::dropout::kKeyStep);
  return {bits >= call.drop_below ? call.kept_factor : 0};
}

Number AttentionProblem::maybe_rounded(Number x) const {
  if (call.type == DType::F32 || (x.value == 0 && x.error == 0)) return x;
  const double size = std::abs(x.value) + x.error;
  x.error += call.type == DType::BF16 ? size * 0x1p-8 : size * kHalfRounding + kHalfUnderflow;
  return x;
}

// How the log-sum-exp is split is up to the kernel. The gradients show whether it is right.
std::vector<Array> evaluate_dense_attention(const graph::Node& node, const Operands& in, const Target&) {
  const AttentionProblem problem(node, in);
  const graph::Attention& call = problem.call;
  Array output(numel(call.results[0].shape));
  parallel_for(call.batch * call.queries * call.heads, [&](int64_t row) {
    const int64_t batch = row / call.heads / call.queries;
    const int64_t query = row / call.heads % call.queries;
    const int64_t head = row % call.heads;
    const Array weights = problem.weights(batch, head, query);
    std::vector<Sum> sums(call.value_width);
    for (int64_t key = 0; key < call.keys; ++key) {
      if (weights[key].value == 0 && weights[key].error == 0) continue;
      const Number weight = problem.maybe_rounded(weights[key]) * problem.kept(batch, head, query, key);
      const Row value = problem.row(graph::Attention::kValue, batch, head / call.group(), key);
      for (int64_t e = 0; e < call.value_width; ++e) sums[e].add_product(weight, value[e]);
    }
    for (int64_t e = 0; e < call.value_width; ++e)
      output[row * call.value_width + e] = sums[e].total_of_random_signs();
  });
  return {output, Array(numel(call.results[1].shape), kAnything)};
}

}  // namespace rondo::reference
