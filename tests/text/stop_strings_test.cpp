#include "text/stop_strings.h"

#include <gtest/gtest.h>

#include <random>

#include "rondo/error.h"

namespace rondo {
namespace {

TEST(StopStrings, SendsNoPartOfAMatchThatSpansPieces) {
  StopStrings filter({"\nUser:"});
  EXPECT_EQ(filter.push("Hello\n"), "Hello");
  EXPECT_EQ(filter.push("Us"), "");
  EXPECT_FALSE(filter.stopped());
  EXPECT_EQ(filter.push("er: more"), "");
  EXPECT_TRUE(filter.stopped());
  EXPECT_EQ(filter.push("later"), "");
  EXPECT_EQ(filter.finish(), "");
}

TEST(StopStrings, SendsWithheldTextExactlyOnce) {
  StopStrings filter({"END"});
  EXPECT_EQ(filter.push("xEN"), "x");
  EXPECT_EQ(filter.push("EN"), "EN");
  EXPECT_EQ(filter.finish(), "EN");
  EXPECT_EQ(filter.finish(), "");
  EXPECT_FALSE(filter.stopped());
}

TEST(StopStrings, NeverCutsACharacter) {
  StopStrings filter({"é!"});  // è shares its first byte.
  EXPECT_EQ(filter.push("è"), "è");
  EXPECT_EQ(filter.push("é"), "");
  EXPECT_EQ(filter.push("è"), "éè");
}

TEST(StopStrings, RejectsEmptyAndInvalidStrings) {
  EXPECT_THROW(StopStrings({"a", "b", ""}), Error);
  EXPECT_THROW(StopStrings({"\xC3"}), Error);
}

// The text before the first stop string to end, or the longest of those that end together.
std::string cut(const std::string& text, const std::vector<std::string>& stops) {
  for (size_t end = 1; end <= text.size(); ++end) {
    size_t longest = 0;
    for (const std::string& stop : stops) {
      if (text.substr(0, end).ends_with(stop)) longest = std::max(longest, stop.size());
    }
    if (longest > 0) return text.substr(0, end - longest);
  }
  return text;
}

TEST(StopStrings, AgreesWithAPlainSearchHoweverTheTextIsDivided) {
  std::mt19937 random;
  const auto letters = [&](size_t count) {
    std::string text;
    while (text.size() < count) text += "aab"[random() % 3];
    return text;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::vector<std::string> stops = {letters(2 + (random() % 6)), letters(4 + (random() % 6))};
    StopStrings filter(stops);
    std::string text;
    std::string sent;
    for (int piece = 0; piece < 12; ++piece) {
      const std::string more = letters(random() % 4);
      text += more;
      sent += filter.push(more);
    }
    ASSERT_EQ(sent + filter.finish(), cut(text, stops)) << text << " at " << stops[0] << " or " << stops[1];
  }
}

// Searching or moving the withheld text for each piece would take hours.
TEST(StopStrings, CopesWithALongNearMatch) {
  constexpr size_t kLength = 1 << 20;
  StopStrings filter({std::string(kLength, 'a') + 'b'});
  size_t sent = 0;
  for (size_t i = 0; i < 2 * kLength; ++i) sent += filter.push("a").size();
  EXPECT_EQ(sent, kLength);
  EXPECT_EQ(filter.finish().size(), kLength);
}

}  // namespace
}  // namespace rondo
