#include "text/encodings.h"

#include <gtest/gtest.h>

#include "support/error_of.h"

namespace rondo {
namespace {

TEST(Encodings, JsonGetsOnlyTheEscapesThatItRequires) {
  EXPECT_EQ(json_quoted("\"\\\b\f\n\r\t/é\x7F"), "\"\\\"\\\\\\b\\f\\n\\r\\t/é\x7F\"");
  EXPECT_EQ(json_escaped(std::string_view("\0\x1F", 2)), "\\u0000\\u001f");
}

TEST(Encodings, Base64PadsItsLastGroup) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"", ""}, {"R", "Ug=="}, {"Ro", "Um8="}, {"Ron", "Um9u"}, {"\xFB\xFF\xBF!", "+/+/IQ=="}};
  for (const auto& [bytes, text] : cases) {
    EXPECT_EQ(encode_base64(std::as_bytes(std::span(bytes))), text);
    EXPECT_EQ(decode_base64(text, "map"), bytes);
  }
  EXPECT_EQ(test::error_of([] { decode_base64("Um 9u", "map"); }), "'map' is not Base64");
}

TEST(Encodings, APercentSignNeedsTwoDigits) {
  EXPECT_EQ(percent_decoded("a%20b%2f%C3%A9"), "a b/é");
  for (const std::string_view text : {"%", "5%2", "%2nd", "%-1", "%%"})
    EXPECT_EQ(percent_decoded(text), text);
}

}  // namespace
}  // namespace rondo
