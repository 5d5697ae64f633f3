#include <algorithm>
#include <cmath>

#include "base/half.h"
#include "cpu/harness.h"

namespace rondo::cpu {
namespace {

using Family = ProductStep::Family;

constexpr int64_t kPage = 128;
const std::vector<int32_t> kPageTable = {4, 0, 2, 1, 3, 5};  // Two sequences.
constexpr int64_t kLengths[] = {300, 70};

int64_t slot_of(int64_t sequence, int64_t position) {
  return kPageTable[sequence * 3 + position / kPage] * kPage + position % kPage;
}

std::vector<double> attend(const float* query, int64_t width, const std::vector<int64_t>& offsets,
                           const std::vector<uint16_t>& keys, const std::vector<uint16_t>& values) {
  std::vector<double> result(width);
  double total = 0;
  for (const int64_t offset : offsets) {
    double score = 0;
    for (int64_t i = 0; i < width; ++i) score += double{query[i]} * f16_to_f32(keys[offset + i]);
    const double weight = std::exp(0.25 * score);
    for (int64_t i = 0; i < width; ++i) result[i] += weight * f16_to_f32(values[offset + i]);
    total += weight;
  }
  for (double& value : result) value = offsets.empty() ? 0 : value / total;
  return result;
}

TEST_P(EverySet, AttentionReadsOnlyItsOwnSlots) {
  struct Case {
    int64_t heads, kv_heads, width;
  };
  const std::vector<int32_t> sequences = {0, 0, 0, 0, 0, 0, 1, 1, 1};
  const std::vector<int32_t> positions = {0, 63, 64, -1, 298, 299, 68, 69, -1};
  for (const Case& sizes : {Case{2, 2, 8}, Case{7, 1, 40}, Case{4, 2, 64}}) {
    const int64_t heads = sizes.heads;
    const int64_t kv_heads = sizes.kv_heads;
    const int64_t width = sizes.width;
    const int64_t slot_size = kv_heads * width;
    std::vector<uint16_t> keys(6 * kPage * slot_size, f32_to_f16(NAN));
    std::vector<uint16_t> values = keys;
    for (int64_t sequence = 0; sequence < 2; ++sequence) {
      for (int64_t position = 0; position < kLengths[sequence]; ++position) {
        std::ranges::transform(random_normal(slot_size), &keys[slot_of(sequence, position) * slot_size],
                               f32_to_f16);
        std::ranges::transform(random_normal(slot_size), &values[slot_of(sequence, position) * slot_size],
                               f32_to_f16);
      }
    }
    const std::vector<float> queries = random_normal(std::ssize(positions) * heads * width);
    const auto attend_from = [&](Family family, int64_t first) {
      const int64_t tokens = std::ssize(positions) - first;
      const BufferId out = zeros(tokens * heads * width);
      run(AttentionStep{
          family,
          tokens,
          heads,
          kv_heads,
          width,
          kPage,
          6,
          2,
          3,
          0.25F,
          {upload(DType::F16, keys)},
          {upload(DType::F16, values)},
          {upload(DType::I32, kPageTable)},
          {upload(DType::I32, sequences), first},
          {upload(DType::I32, positions), first},
          loading(upload({queries.begin() + first * heads * width, queries.end()}), tokens * heads, width),
          std::nullopt,
          storing(out, tokens * heads, width)});
      return download(out);
    };
    for (const Family family : {Family::Matvec, Family::Matmul}) {
      const std::vector<float> y = attend_from(family, 0);
      for (int64_t row = 0; row < std::ssize(positions) * heads; ++row) {
        std::vector<int64_t> offsets;
        for (int64_t position = 0; position <= positions[row / heads]; ++position) {
          offsets.push_back(slot_of(sequences[row / heads], position) * slot_size +
                            row % heads / (heads / kv_heads) * width);
        }
        const std::vector<double> expected = attend(&queries[row * width], width, offsets, keys, values);
        for (int64_t i = 0; i < width; ++i)
          ASSERT_NEAR(y[row * width + i], expected[i], 1e-5) << heads << " heads, row " << row;
      }
      // Not a bit depends on where the tokens were cut.
      EXPECT_EQ(attend_from(family, 5), std::vector(y.begin() + 5 * heads * width, y.end()));
    }
  }
}

}  // namespace
}  // namespace rondo::cpu
