#include "generate/text_packing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

namespace rondo {
namespace {

std::vector<int64_t> random_lengths(size_t count, int64_t longest, std::mt19937& random) {
  std::vector<int64_t> lengths(count);
  // Short texts are the commonest.
  for (int64_t& length : lengths) {
    const auto bound = static_cast<int64_t>(1 + random() % longest);
    length = 1 + static_cast<int64_t>(random() % bound);
  }
  return lengths;
}

TEST(TextPacking, GivesEachTextAPlaceOfItsOwnWithinTheLimits) {
  std::mt19937 random;
  for (int trial = 0; trial < 200; ++trial) {
    const std::vector<int64_t> lengths = random_lengths(random() % 300, 1 << (trial % 10), random);
    const PackingLimits limits = {int64_t{32} << (trial % 7), 8, trial % 3 == 0};
    std::vector<int> placed(lengths.size());
    for (const TextBatch& batch : pack_texts(lengths, limits)) {
      ASSERT_TRUE(batch.rows == 1 || batch.rows * std::max(batch.length, kShortestRow) <= limits.most_tokens);
      std::vector<int64_t> used(batch.rows), texts(batch.rows);
      for (const TextBatch::Place& place : batch.places) {
        ++placed[place.text];
        ASSERT_EQ(place.offset, used.at(place.row));
        ASSERT_EQ(place.number, texts[place.row]++);
        ASSERT_LT(place.number, limits.most_in_row);
        ASSERT_LE(used[place.row] += lengths[place.text], batch.length);
      }
    }
    EXPECT_EQ(placed, std::vector<int>(lengths.size(), 1));
  }
}

TEST(TextPacking, AGpuGetsFewShapesAndLittlePadding) {
  std::mt19937 random;
  std::set<std::pair<int64_t, int64_t>> shapes;
  for (const size_t count : {1, 3, 10, 30, 100, 300, 1000, 10'000}) {
    for (const int64_t longest : {80, 512}) {
      const std::vector<int64_t> lengths = random_lengths(count, longest, random);
      int64_t tokens = 0, padded = 0;
      for (const int64_t length : lengths) tokens += length;
      for (const TextBatch& batch : pack_texts(lengths, {16'384, 8, true})) {
        shapes.emplace(batch.rows, batch.length);
        padded += batch.rows * batch.length;
      }
      if (count == 10'000) {
        EXPECT_LT(padded, tokens + tokens / 8) << longest;
      }
    }
  }
  EXPECT_LE(shapes.size(), 12);
}

TEST(TextPacking, OneShortTextOnACpuIsHardlyPadded) {
  const std::vector<TextBatch> batches = pack_texts(std::vector<int64_t>{7}, {1024, 8, false});
  ASSERT_EQ(batches.size(), 1);
  EXPECT_EQ(batches[0].rows * batches[0].length, 8);
}

}  // namespace
}  // namespace rondo
