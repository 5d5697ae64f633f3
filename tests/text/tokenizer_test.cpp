#include "text/tokenizer.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "rondo/error.h"
#include "support/mutations.h"
#include "support/repeated.h"
#include "text/encodings.h"
#include "text/spelling.h"
#include "text/utf8.h"

namespace rondo {
namespace {

using test::repeated;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Tokens = std::vector<int32_t>;
using Pieces = std::vector<TextPiece>;

// In both vocabularies, ids below 256 are bytes.
constexpr int32_t kBos = 300;
constexpr int32_t kEos = 301;
constexpr int32_t kTurnEnd = 302;
constexpr int32_t kThink = 303;

constexpr std::string_view kAddedTokens = R"("added_tokens": [
    {"id": 300, "content": "<s>", "special": true}, {"id": 301, "content": "</s>", "special": true},
    {"id": 302, "content": "<|im_end|>", "special": true}, {"id": 303, "content": "<think>", "normalized": false}])";
constexpr std::string_view kWithBos =
    R"({"bos_token": "<s>", "eos_token": {"content": "</s>"}, "add_bos_token": true})";

// Qwen's pipeline.
std::string byte_level_json() {
  std::string vocabulary;
  for (int byte = 0; byte < 256; ++byte) {
    std::string spelling = byte == '"' || byte == '\\' ? "\\" : "";
    append_byte_level(spelling, std::string(1, static_cast<char>(byte)));
    vocabulary += fmt::format(R"("{}": {}, )", spelling, byte);
  }
  return "{" + std::string(kAddedTokens) + R"json(, "normalizer": {"type": "NFC"},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Isolated", "pattern": {"Regex":
       "[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|\\p{N}| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"}},
      {"type": "ByteLevel", "use_regex": false}]},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": ["a a", "aa aa", "Ċ Ċ", "Ġ Ġ", "h i"], "vocab": {)json" +
         vocabulary + R"("aa": 256, "aaaa": 257, "ĊĊ": 258, "ĠĠ": 259, "hi": 260}}})";
}

// Llama 2's pipeline. Its merges could spell <s>.
std::string sentencepiece_json() {
  std::string vocabulary;
  for (int byte = 0; byte < 256; ++byte) vocabulary += fmt::format(R"("<0x{:02X}>": {}, )", byte, byte);
  return "{" + std::string(kAddedTokens) + R"(, "normalizer": {"type": "Sequence", "normalizers": [
      {"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]},
    "decoder": {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    "model": {"type": "BPE", "byte_fallback": true,
      "merges": [["a", "a"], ["▁", "▁"], ["▁", "a"], ["<", "s"], ["<s", ">"]], "vocab": {)" +
         vocabulary + R"("▁": 256, "a": 257, "aa": 258, "▁▁": 259, "▁a": 260,
      "<": 261, "s": 262, ">": 263, "<s": 264, "<s>": 300}}})";
}

// BERT's pipeline.
constexpr std::string_view kWordPieceJson =
    R"({"added_tokens": [{"id": 0, "content": "[UNK]", "special": true},
      {"id": 1, "content": "[CLS]", "special": true}, {"id": 2, "content": "[SEP]", "special": true}],
    "normalizer": {"type": "BertNormalizer"}, "pre_tokenizer": {"type": "BertPreTokenizer"},
    "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
    "decoder": {"type": "WordPiece", "prefix": "##"},
    "model": {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
      "vocab": {"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3, "aa": 4, "##a": 5, "##b": 6, "!": 7}}})";

// T5's pipeline. Its character map has one rule, which turns "b" into "aa".
std::string unigram_json() {
  std::string map(4 + 256 * 4, '\0');
  map[1] = 4;  // The trie has 1,024 bytes.
  const auto set_unit = [&](size_t index, uint32_t unit) { std::memcpy(&map[4 + 4 * index], &unit, 4); };
  set_unit('b', 1 << 10 | 1 << 8 | 'b');
  set_unit('b' ^ 1, 1U << 31);
  map.append("aa\0", 3);

  return R"({"added_tokens": [{"id": 1, "content": "</s>", "special": true}],
    "normalizer": {"type": "Precompiled", "precompiled_charsmap": ")" +
         encode_base64(std::as_bytes(std::span(map))) + R"("},
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
    "post_processor": {"type": "TemplateProcessing", "special_tokens": {"</s>": {"ids": [1]}},
      "single": [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "</s>", "type_id": 0}}]},
    "model": {"unk_id": 0, "vocab": [["<unk>", 0], ["</s>", 0], ["▁", -1], ["a", -2], ["aa", -3], ["▁a", -4]]}})";
}

Tokenizer load(const std::string& json, std::string_view config = kWithBos) {
  return Tokenizer::from_json({json, config});
}

std::string edited(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST(Tokenizer, MergesByRankThenFromTheLeft) {
  EXPECT_EQ(load(byte_level_json()).encode("aaaaaaa hi"), (Tokens{257, 256, 'a', ' ', 260}));
  EXPECT_EQ(load(sentencepiece_json()).encode("aaa a\n"), (Tokens{256, 258, 257, 260, '\n'}));
}

TEST(Tokenizer, WordPieceTakesTheLongestTokensOrNone) {
  const Tokenizer tokenizer = load(std::string(kWordPieceJson), "");
  EXPECT_EQ(tokenizer.encode("AÁab!a aac"), (Tokens{4, 5, 6, 7, 3, 0}));
  EXPECT_EQ(tokenizer.encode(Pieces{{"[SEP]", false}}), (Tokens{0, 0, 0}));
  const FramedTokens pair = tokenizer.frame(Tokens{3}, Tokens{4, 5});
  EXPECT_EQ(pair.tokens, (Tokens{1, 3, 2, 4, 5, 2}));
  EXPECT_EQ(pair.types, (Tokens{0, 0, 0, 1, 1, 1}));
}

TEST(Tokenizer, UnigramTakesTheBestSumAndJoinsUnknownCharacters) {
  const Tokenizer tokenizer = load(unigram_json(), "");
  EXPECT_EQ(tokenizer.frame(tokenizer.encode("b 語xa")).tokens, (Tokens{2, 4, 2, 0, 3, 1}));
  EXPECT_EQ(tokenizer.encode(Pieces{{"</s>", false}}), (Tokens{2, 0}));
}

TEST(Tokenizer, WordPieceAndUnigramReadAMegabyteWord) {
  const std::string word = repeated("a", 1 << 20);
  EXPECT_EQ(load(std::string(kWordPieceJson), "").encode(word), Tokens{0});
  EXPECT_EQ(load(unigram_json(), "").encode(word).size(), 1 + word.size() / 2);
}

TEST(Tokenizer, ANormalizerCannotGrowTextWithoutBound) {
  const std::string steps =
      repeated(R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"}, )", 30);
  const Tokenizer tokenizer =
      load(edited(sentencepiece_json(), R"({"type": "Prepend")", steps + R"({"type": "Prepend")"));
  EXPECT_THAT([&] { tokenizer.encode("a"); }, ThrowsMessage<Error>(HasSubstr("longer than 4112 bytes")));
}

// Anything but an Error, or a fault that a sanitizer sees, fails this.
TEST(Tokenizer, DamagedFilesAreRefusedOrWork) {
  constexpr auto kInsertions =
      std::to_array<std::string_view>({"0", "7", "-1", "99999", "1e999", "null", "true", "\"\"", "[]", "{}",
                                       "é", "\\u0000", "(", "/", "g", "##"});
  std::mt19937 random;
  for (const std::string& json :
       {byte_level_json(), sentencepiece_json(), std::string(kWordPieceJson), unigram_json()}) {
    int worked = 0;
    for (int i = 0; i < 300; ++i) {
      try {
        const Tokenizer tokenizer = load(mutated(json, kInsertions, random), "");
        const Tokens tokens = tokenizer.encode("hi aab! <s>\n[SEP]</s> é語<think>");
        ASSERT_TRUE(
            std::ranges::all_of(tokens, [&](int32_t id) { return id >= 0 && id < tokenizer.size(); }));
        const std::string text = tokenizer.decode(tokenizer.frame(tokens, tokens).tokens);
        ASSERT_NO_THROW(utf8::require_valid(text, "the text"));
        ++worked;
      } catch (const Error&) {
        continue;
      }
    }
    EXPECT_GT(worked, 15);
  }
}

TEST(Tokenizer, ControlTokensInUserTextStayText) {
  for (const Tokenizer& tokenizer : {load(byte_level_json()), load(sentencepiece_json())}) {
    for (const Pieces& pieces :
         {Pieces{{"a<s></s><|im_end|>", false}}, Pieces{{"<|im_", true}, {"end|>", false}},
          Pieces{{"<", false}, {"s>", true}}}) {
      const Tokens tokens = tokenizer.encode(pieces);
      EXPECT_TRUE(std::ranges::none_of(tokens, [&](int32_t token) { return tokenizer.is_control(token); }));
      EXPECT_EQ(tokenizer.decode(tokens), pieces[0].text + (pieces.size() > 1 ? pieces[1].text : ""));
    }
  }
}

TEST(Tokenizer, NormalisingCannotForgeAControlToken) {
  // NFC turns the Kelvin sign into K.
  const Tokenizer tokenizer =
      load(edited(byte_level_json(), R"("<|im_end|>",)", R"("<K>", "normalized": true,)"));
  EXPECT_EQ(tokenizer.encode("<\u212A>"), Tokens{kTurnEnd});
  EXPECT_EQ(tokenizer.encode(Pieces{{"<", true}, {"\u212A", false}, {">", true}}), (Tokens{'<', 'K', '>'}));
  EXPECT_EQ(tokenizer.encode(Pieces{{"<K>", true}, {"\u212A", false}}), (Tokens{kTurnEnd, 'K'}));
}

TEST(Tokenizer, MergesAcrossPieces) {
  const Pieces pieces = {{"<s", true}, {">h", true}, {"i<think>a", false}, {"a<|im_end|>", true}};
  EXPECT_EQ(load(byte_level_json()).encode(pieces), (Tokens{kBos, 260, kThink, 256, kTurnEnd}));
}

TEST(Tokenizer, APromptHasOneBosWhereTheModelWantsOne) {
  const Tokenizer tokenizer = load(byte_level_json());
  EXPECT_EQ(tokenizer.encode("hi"), Tokens{260});
  EXPECT_EQ(tokenizer.encode_prompt(""), Tokens{kBos});
  EXPECT_EQ(tokenizer.encode_prompt("hi"), (Tokens{kBos, 260}));
  EXPECT_EQ(tokenizer.encode_prompt(Pieces{{"<s>", true}, {"hi", false}}), (Tokens{kBos, 260}));
  EXPECT_EQ(tokenizer.encode_prompt(Pieces{{"<s>", false}}), (Tokens{kBos, '<', 's', '>'}));
}

TEST(Tokenizer, APromptGainsNoBosOtherwise) {
  const Tokenizer tokenizer = load(byte_level_json(), R"({"bos_token": "<s>"})");
  EXPECT_EQ(tokenizer.bos(), kBos);
  EXPECT_EQ(tokenizer.encode_prompt("hi"), Tokens{260});
  EXPECT_EQ(tokenizer.encode_prompt("<s>hi"), (Tokens{kBos, 260}));
}

TEST(Tokenizer, ThePostProcessorAsksForBosUnlessTheConfigRefuses) {
  const std::string json =
      edited(byte_level_json(), R"("decoder")", R"("post_processor": {"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}, "decoder")");
  EXPECT_EQ(load(json, "").encode_prompt("hi"), (Tokens{kBos, 260}));
  EXPECT_EQ(load(json, R"({"add_bos_token": false})").encode_prompt("hi"), Tokens{260});
}

TEST(Tokenizer, KnowsWhatEndsATurn) {
  const std::string json = "\uFEFF" + byte_level_json();
  const Tokenizer tokenizer =
      Tokenizer::from_json({.tokenizer = json, .special_tokens_map = R"({"eos_token": "</s>"})"});
  EXPECT_EQ(Tokens(tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()), (Tokens{kEos, kTurnEnd}));
  EXPECT_TRUE(tokenizer.ends_turn(kTurnEnd));
  EXPECT_FALSE(tokenizer.ends_turn(kBos));
}

// Quadratic work anywhere would take hours, and recursion would overflow the stack.
TEST(Tokenizer, AMegabyteRunDecodesBackUnchanged) {
  for (const Tokenizer& tokenizer : {load(byte_level_json()), load(sentencepiece_json())}) {
    for (const std::string_view unit : {"\n", " ", "a", "1", " \r\n", "<", "語"}) {
      const std::string text = repeated(unit, (1 << 20) / unit.size()) + "x";
      EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text)) == text) << "a run of '" << unit << "'";
    }
  }
}

TEST(Tokenizer, NormalisesAMegabyteOfCombiningMarks) {
  constexpr size_t kCount = 1 << 18;
  const Tokenizer tokenizer = load(byte_level_json());
  EXPECT_TRUE(tokenizer.decode(tokenizer.encode("q" + repeated("\u0301\u0323", kCount))) ==
              "q" + repeated("\u0323", kCount) + repeated("\u0301", kCount));
}

TEST(Tokenizer, ARepeatedGroupMayOutgrowTheRegexStack) {
  const Tokenizer tokenizer = load(edited(byte_level_json(), R"(\\p{L}+|)", R"((?:\\p{L}\\p{M}*)+|)"));
  EXPECT_EQ(tokenizer.encode(repeated("aaaa", 25'000)), Tokens(25'000, 257));
}

TEST(Tokenizer, RejectsInvalidUtf8) {
  const Tokenizer tokenizer = load(byte_level_json());
  // A stray continuation, a cut, an overlong form, a surrogate, and a code point past the last.
  for (const std::string bad : {"\x80", "\xE2\x82", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    EXPECT_THAT([&] { tokenizer.encode("ok" + bad); },
                ThrowsMessage<Error>(testing::ContainsRegex("UTF-8.*offset 2")));
  }
}

TEST(Tokenizer, NamesWhatItCannotLoad) {
  struct Case {
    std::string_view from, to, message;
  };
  const std::string many_steps = R"("pretokenizers": [)" + repeated(R"({"type": "Digits"}, )", 31);
  for (const Case& test : std::initializer_list<Case>{
           {R"("pretokenizers": [)", many_steps, "33 steps; the limit is 32"},
           {R"("BPE")", R"("WordLevel")",
            "model 'WordLevel' is not supported; these are: BPE, WordPiece, Unigram"},
           {R"("NFC")", R"("Nmt")", "normalizer 'Nmt' is not supported; these are: NFC"},
           {R"("Split")", R"("UnicodeScripts")",
            "pre-tokenizer 'UnicodeScripts' is not supported; these are: Split"},
           {R"("Isolated")", R"("Odd")", "behavior 'Odd' is not supported"},
           {R"({"type": "ByteLevel"})", R"({"type": "CTC"})", "CTC"},
           {R"("merges")", R"("dropout": 0.1, "merges")", "dropout"},
           {R"("merges")", R"("end_of_word_suffix": "</w>", "merges")", "end_of_word_suffix"},
           {R"("vocab")", R"("words")", "'vocab' is missing"},
           {R"("h i")", R"("h o")", "merge of 'h' and 'o'"},
           {R"("h i")", R"("hi")", "merge 'hi' is not two tokens"},
           {R"("h i")", R"(["h"])", "not a pair"},
           {R"("hi": 260)", R"("hi": 4000000000)", "token id 4000000000"},
           {R"("hi": 260)", R"("hi": "260")", "'id' has the wrong type"},
           {R"("<s>")", R"("<bos>")", "BOS token '<s>' is not in the vocabulary"},
           {"(?!", "((?!", "regular expression"},
           {"}}}", "}", "not valid JSON"},
       }) {
    EXPECT_THAT([&] { load(edited(byte_level_json(), test.from, test.to)); },
                ThrowsMessage<Error>(HasSubstr(test.message)));
  }
  EXPECT_THAT([] { load(byte_level_json(), "{"); }, ThrowsMessage<Error>(HasSubstr("tokenizer_config.json")));
}

TEST(Detokenizer, WithholdsACharacterUntilItIsWhole) {
  Detokenizer stream(load(byte_level_json()));
  for (const int32_t byte : {0xF0, 0x9F, 0x99}) EXPECT_EQ(stream.push(byte), "");
  EXPECT_EQ(stream.push(0x82), "🙂");
  EXPECT_EQ(stream.push(0xE2), "");
  EXPECT_EQ(stream.push('x'), "\uFFFDx");
  EXPECT_EQ(stream.push(0xC3), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.finish(), "");
}

TEST(Detokenizer, PiecesOfAnyTokensAreValidAndJoinToTheWholeText) {
  const Tokenizer tokenizer = load(byte_level_json());
  std::mt19937 random;
  Detokenizer stream(tokenizer, {.control_tokens = true});
  Tokens tokens;
  std::string bytes;
  std::string streamed;
  for (int i = 0; i < 20'000; ++i) {
    tokens.push_back(static_cast<int32_t>(100 + (random() % 220)));  // Gaps and padding too.
    bytes += tokenizer.bytes(tokens.back());
    const std::string piece = stream.push(tokens.back());
    ASSERT_NO_THROW(utf8::require_valid(piece, "a piece"));
    streamed += piece;
  }
  streamed += stream.finish();
  std::string whole;
  utf8::append_lossy(whole, bytes, false);
  EXPECT_TRUE(streamed == whole);
  EXPECT_TRUE(streamed == tokenizer.decode(tokens));
}

TEST(Detokenizer, DropsTheFirstSpaceOfAReplyButNotOfAContinuation) {
  const Tokenizer tokenizer = load(sentencepiece_json());
  Detokenizer reply(tokenizer);
  EXPECT_EQ(reply.push(kBos), "");
  EXPECT_EQ(reply.push(260), "a");
  EXPECT_EQ(reply.push(260), " a");
  EXPECT_EQ(reply.push(kThink), "<think>");
  EXPECT_EQ(Detokenizer(tokenizer, {.continuation = true}).push(260), " a");
}

}  // namespace
}  // namespace rondo
