#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "reference/families.h"

namespace rondo::reference {
namespace {

// The columns of one row, after top_k.
struct Candidates {
  std::vector<double> scores;
  std::vector<double> weights;  // Zero for a column that is out.
  std::vector<size_t> ranking;  // From the largest score down.

  double total() const { return std::accumulate(weights.begin(), weights.end(), 0.0); }

  void drop_below(double score) {
    for (size_t i = 0; i < scores.size(); ++i) weights[i] = scores[i] < score ? 0 : weights[i];
  }
};

double draw(Candidates candidates, double top_p, double min_p, double u) {
  double missing = top_p * candidates.total();
  for (const size_t i : candidates.ranking) {
    missing -= candidates.weights[i];
    if (missing > 0) continue;
    candidates.drop_below(candidates.scores[i]);
    break;
  }
  for (double& weight : candidates.weights) weight = weight < std::min(min_p, 1.0) ? 0 : weight;

  double left = std::max(u, 0.0) * candidates.total();
  size_t choice = 0;
  for (size_t i = 0; i < candidates.weights.size() && left >= 0; ++i) {
    if (candidates.weights[i] > 0) choice = i;
    left -= candidates.weights[i];
  }
  return static_cast<double>(choice);
}

}  // namespace

Number sample(Row scores, Row logits, Row settings) {
  const auto inexact = [](Number x) { return x.error > 0; };
  if (std::ranges::any_of(scores, inexact) || std::ranges::any_of(settings, inexact)) {
    fail("the reference samples only from exact scores and settings");
  }
  const auto broken = [](Number x) { return std::isnan(x.value) || x.value == kInfinity; };
  if (std::ranges::any_of(scores, broken) || std::ranges::any_of(logits, broken)) return {-1};
  const auto first_largest = std::ranges::max_element(scores, {}, &Number::value);
  if (first_largest->value == -kInfinity) return {-1};
  const double temperature = settings[0].value;
  if (temperature <= 0) return {static_cast<double>(first_largest - scores.begin())};

  Candidates candidates;
  for (const Number& score : scores) {
    candidates.ranking.push_back(candidates.scores.size());
    candidates.scores.push_back(score.value);
    candidates.weights.push_back(std::exp((score.value - first_largest->value) / temperature));
  }
  std::ranges::sort(candidates.ranking, std::greater{}, [&](size_t i) { return candidates.scores[i]; });
  if (const double top_k = settings[1].value; top_k >= 1 && top_k < static_cast<double>(scores.size())) {
    candidates.drop_below(candidates.scores[candidates.ranking[static_cast<size_t>(top_k) - 1]]);
  }

  // Errors in the weights and their sums act as errors in the thresholds. The bound spans every column that
  // thresholds so far off would draw.
  const double slack = summing_error(std::ssize(scores)) + 32 * kEpsilon;
  const double top_p = settings[2].value >= 1 ? kInfinity : settings[2].value;
  const double min_p = settings[3].value;
  const double u = settings[4].value;
  Number choice = {draw(candidates, top_p, min_p, u)};
  for (const double filters : {-slack, slack}) {
    for (const double shift : {-slack, slack}) {
      const double other = draw(candidates, top_p + filters, min_p * (1 - filters), u + shift);
      choice.error = std::max(choice.error, std::abs(other - choice.value));
    }
  }
  return choice;
}

}  // namespace rondo::reference
