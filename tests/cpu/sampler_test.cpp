#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "cpu/harness.h"

namespace rondo::cpu {
namespace {

using Settings = std::array<float, 5>;

int64_t draw_by_sorting(const std::vector<float>& scores, const Settings& settings) {
  const auto [temperature, top_k, top_p, min_p, u] = settings;
  if (temperature <= 0) return std::ranges::max_element(scores) - scores.begin();
  std::vector<float> kept = scores;
  std::ranges::sort(kept, std::greater());
  const auto weight = [largest = kept[0], scale = settings[0]](double score) {
    return std::exp((score - largest) / scale);
  };
  const auto total = [&] {
    double sum = 0;
    for (const float score : kept) sum += weight(score);
    return sum;
  };
  const auto cut_after = [&](size_t i) {
    std::erase_if(kept, [least = kept[i]](float score) { return score < least; });
  };
  if (top_k >= 1) cut_after(std::min(static_cast<size_t>(top_k), kept.size()) - 1);
  if (top_p < 1) {
    size_t last = 0;
    for (double missing = top_p * total() - weight(kept[0]); missing > 0;) missing -= weight(kept[++last]);
    cut_after(last);
  }
  while (weight(kept.back()) < min_p) kept.pop_back();
  double left = u * total();
  return std::ranges::find_if(
             scores, [&](float score) { return score >= kept.back() && (left -= weight(score)) < 0; }) -
         scores.begin();
}

TEST_P(EverySet, SamplingAgreesWithAFullSort) {
  constexpr int64_t kColumns = 1500;
  std::vector<float> scores = random_normal(kColumns);
  for (int64_t i = 0; i < kColumns; ++i)
    scores[i] = i % 7 == 0 ? -INFINITY : i % 2 == 0 ? std::round(3 * scores[i]) : 3 * scores[i];
  std::vector<Settings> settings = {{0, 0, 1, 0, 0.5F}};
  for (const float top_k : {0, 1, 10, 40, 1400, 9000}) {
    for (const float top_p : {0.0F, 0.9F, 1.0F}) {
      for (const float min_p : {0.0F, 0.05F})
        settings.push_back({1.5F, top_k, top_p, min_p, std::generate_canonical<float, 24>(random_)});
    }
  }
  const int64_t rows = std::ssize(settings);
  ExprBuilder builder(rows, kColumns);
  const ValueId value = builder.load({upload(scores), {{rows, kColumns}, {0, 1}}});
  builder.result(value);
  const BufferId choices = zeros(rows, DType::I32);
  const BufferId log_probabilities = zeros(rows);
  run(SampleStep{builder.result(value), {upload(DType::F32, settings)}, {choices}, {log_probabilities}});
  double total = 0;
  for (const double score : scores) total += std::exp(score);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t expected = draw_by_sorting(scores, settings[row]);
    EXPECT_EQ(download<int32_t>(choices)[row], expected) << "row " << row;
    EXPECT_NEAR(download(log_probabilities)[row], scores[expected] - std::log(total), 1e-5) << "row " << row;
  }
}

}  // namespace
}  // namespace rondo::cpu
