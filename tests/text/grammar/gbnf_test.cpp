#include "text/grammar/gbnf.h"

#include <gmock/gmock.h>

#include <thread>

#include "support/error_of.h"
#include "support/mutations.h"
#include "support/repeated.h"
#include "text/grammar/limits.h"
#include "text/grammar/small_vocabulary.h"

namespace rondo::test {
namespace {

using testing::HasSubstr;

class Gbnf : public testing::Test, public SmallVocabulary {
 protected:
  Gbnf() : SmallVocabulary({"ab", "abc", ">x", ">1", "ll>", "x<go>1", "x<go>y", "a\xE2", "\x82\xAC!"}) {}

  std::string refusal(std::string_view gbnf, const GrammarStart& start = {}) {
    return error_of([&] { compiler.constrain(gbnf, start); });
  }

  // Checks that the mask and allows() agree.
  std::vector<std::string> next_tokens(TokenConstraint& constraint) const {
    const std::span<const uint32_t> view = constraint.allowed();
    const std::vector<uint32_t> mask(view.begin(), view.end());
    std::vector<std::string> texts;
    for (int32_t token = 0; token < size; ++token) {
      EXPECT_EQ(has_token(mask, token), constraint.allows(token)) << token;
      if (has_token(mask, token)) texts.emplace_back(tokenizer.bytes(token));
    }
    return texts;
  }
};

TEST_F(Gbnf, ReadsEveryConstruct) {
  struct Case {
    std::string_view gbnf;
    std::vector<std::string_view> good, bad;
  };
  const Case cases[] = {
      {R"(root ::= "a" | "b" "c" |)", {"a", "bc", ""}, {"b", "ab"}},
      {R"(root ::= "\x41\u00e9\U0001F600\t\r\n\\\"\[\]")", {"Aé😀\t\r\n\\\"[]"}, {"A"}},
      {R"(root ::= [a-cx\]-]+ [^\na-z] [ぁ-ゟ])", {"ax]-éの", "b1ぁ"}, {"d1ぁ", "a\nぁ", "a1ア"}},
      {"root ::= . .", {"\n😀", "a€"}, {"a", "a\xFF", "a\xED\xA0\x80", "a\xC0\x80", "a\xE2\x82"}},
      {R"(root ::= "ab"{2} "c"{ 1 , } "d"{0,2} "e"{,1} "f"{0})",
       {"ababc", "ababccdde"},
       {"abc", "ababcddd", "ababcf"}},
      {R"(root ::= ("a"? "b"?){3,4} "c"+?)", {"", "abababab", "bac"}, {"aaaaa"}},
      {"# top\nroot ::=\n  one_2 ( # why\n \"x\"\n | \"y\" ) | # more\n \"z\"\n  | \"w\"\n\none_2 ::= \"#\" "
       "# end",
       {"#x", "#y", "z", "w"},
       {"#"}},
      {"\xEF\xBB\xBFroot ::= a \"1\r\n2\"\r\n# c\r\na ::= \"x\"\r\n", {"x1\n2"}, {"x1\r\n2"}},
      {R"x(root ::= "(" root ")" root | "")x", {"", "(()())()"}, {"(()", "())"}},
      {"root ::= \"a\" never | \"b\" [] | \"c\"\nnever ::= \"x\" never", {"c"}, {"a", "ax", "b"}},
  };
  for (const Case& c : cases) {
    for (const std::string_view text : c.good) EXPECT_TRUE(matches(c.gbnf, text)) << c.gbnf << " on " << text;
    for (const std::string_view text : c.bad) EXPECT_FALSE(matches(c.gbnf, text)) << c.gbnf << " on " << text;
  }
}

TEST_F(Gbnf, NamesTheLineAndTheCause) {
  const std::pair<std::string, std::string_view> cases[] = {
      {"", "no rule named 'root'"},
      {"root = \"a\"", "line 1: expected ::= after 'root', but found '= \"a\"'"},
      {"root ::= a\r\n\r\na ::= b", "line 3: there is no rule 'b'"},
      {"root ::= \"a\nb ::= c", "line 1: a literal is never closed"},
      {"\x1b[32mroot ::= \"a\"", "line 1: expected a rule's name, but found the byte 0x1b"},
      {"root\u00a0::= \"a\"", "line 1: expected ::= after 'root', but found a no-break space"},
      {"root ::= [a", "a class is never closed"},
      {"root ::= [z-a]", "runs backwards"},
      {"root ::= (\n\"a\"", "line 2: expected the ) of the group on line 1"},
      {"root ::= \"a\")", "expected the end of the line"},
      {"root ::= *", "but found '*'"},
      {R"(root ::= "\q")", "a known escape"},
      {R"(root ::= "\x4")", "2 hexadecimal digits"},
      {R"(root ::= "\uD800")", "U+D800 is not a character"},
      {"root ::= \"a\"{3,2}", "{3,2} runs backwards"},
      {"root ::= \"a\"{99999999999}", "a number below 2^31"},
      {"root ::= \"\xFF\"", "not valid UTF-8"},
      {"root ::= <nothing>", "the model has no token <nothing>"},
      {"root ::= <[9000]>", "there is no token 9000"},
      {"root ::= sum\nsum ::= sum \"+\" | \"1\"", "line 2: the rule 'sum' is left-recursive"},
      {"root ::= a{2,3}\na ::= \"x\"? root | \"y\"", "is left-recursive"},
      {"root ::= \"a\" root", "matches no text"},
      {"root ::= " + repeated("(", 100'000), "deeper than the limit of 200"},
      {"root ::= \"a\"" + repeated("*", 100'000), "deeper than the limit of 200"},
      {std::string(grammar::kMaxGrammarBytes + 1, ' '), "the limit is 4194304"},
  };
  for (const auto& [gbnf, message] : cases) EXPECT_THAT(refusal(gbnf), HasSubstr(message));
}

TEST_F(Gbnf, WritesWhatItReads) {
  const std::string text("a\"\\]^-\n\0é<call>", 16);
  EXPECT_TRUE(matches("root ::= " + gbnf_literal(text), text));
  EXPECT_TRUE(matches("root ::= " + gbnf_text(text), text));
  EXPECT_FALSE(compiler.constrain("root ::= " + gbnf_text("<call>"))->allows(kCall));
}

TEST_F(Gbnf, TokensMaySplitACharacter) {
  const auto constraint = compiler.constrain(R"(root ::= "a€" "!"?)");
  EXPECT_THAT(next_tokens(*constraint), testing::ElementsAre("a", "a\xE2"));
  constraint->accept(id("a\xE2"));
  EXPECT_THAT(next_tokens(*constraint), testing::ElementsAre("\x82", "\x82\xAC!"));
  constraint->accept(0x82);
  EXPECT_THAT(next_tokens(*constraint), testing::ElementsAre("\xAC"));
  EXPECT_THAT(error_of([&] { constraint->accept('!'); }), HasSubstr("does not allow token 33"));
  constraint->accept(0xAC);
  EXPECT_THAT(next_tokens(*constraint), testing::ElementsAre("!", "</s>"));
}

TEST_F(Gbnf, ControlTokensComeOnlyWhereTheyAreNamed) {
  for (const char* gbnf :
       {"root ::= .+", "root ::= [^a]+", "root ::= !<think>+", R"(root ::= "<" "call>")"}) {
    const auto constraint = compiler.constrain(gbnf);
    for (const int32_t token : {kEnd, kCall, kOtherControl, size - 1})
      EXPECT_FALSE(constraint->allows(token)) << gbnf;
  }
  const auto literal = compiler.constrain(R"(root ::= "x<call></s>")");
  literal->accept('x');
  EXPECT_THAT(next_tokens(*literal), testing::ElementsAre("<", "<call>"));
  literal->accept(kCall);
  EXPECT_THAT(next_tokens(*literal), testing::ElementsAre("<"));  // An end token would cut the text short.
  EXPECT_THAT(next_tokens(*compiler.constrain("root ::= <call> | <[97-98,258]> | </s>")),
              testing::ElementsAre("a", "b", "</s>", "<call>", "<s>"));
  EXPECT_FALSE(compiler.constrain("root ::= </s> \"a\" | \"b\"")->allows(kEnd));
}

TEST_F(Gbnf, ANamedTokenIsNoLongerText) {
  EXPECT_TRUE(compiler.constrain("root ::= .*")->allows(kThink));
  const auto constraint = compiler.constrain("root ::= !<think>* <think> .*");
  for (const int32_t token : {id("ab"), 0xFF, kThink}) constraint->accept(token);
  EXPECT_THAT(next_tokens(*constraint),
              testing::AllOf(testing::Contains("</s>"), testing::Not(testing::Contains("<think>"))));
}

TEST_F(Gbnf, ATriggerBeginsTheGrammar) {
  for (const char* gbnf : {R"(root ::= "<call>" [0-9])", "root ::= <call> [0-9]"}) {
    const auto whole = compiler.constrain(gbnf, {{"<call>"}});
    EXPECT_TRUE(whole->allowed().empty());
    const auto spelled = whole->clone();
    for (const int32_t token : {0xFF, kOtherControl, kCall}) whole->accept(token);
    EXPECT_EQ(next_tokens(*whole).size(), 10);
    for (const char byte : std::string_view("<c<call")) spelled->accept(byte);
    EXPECT_EQ(next_tokens(*spelled).size(), size - 1);
    EXPECT_FALSE(spelled->allows(id(">x")));
    spelled->accept(id(">1"));
    EXPECT_THAT(next_tokens(*spelled), testing::ElementsAre("</s>"));
  }
  EXPECT_THAT(refusal(R"(root ::= "a")", {{"b"}}), HasSubstr("cannot begin with its trigger 'b'"));
  EXPECT_THAT(refusal(R"(root ::= "a")", {{""}}), HasSubstr("trigger has 0 bytes"));
}

TEST_F(Gbnf, AnAnswerCannotEndBeforeAGrammarThatFollowsItsTrigger) {
  const auto constraint = compiler.constrain("root ::= [0-9]{2}", {{"<think>", "<go>"}, false});
  EXPECT_EQ(next_tokens(*constraint).size(), size - 2);
  EXPECT_FALSE(constraint->allows(kEnd));
  EXPECT_FALSE(constraint->allows(id("x<go>y")));
  constraint->accept(id("x<go>1"));
  EXPECT_TRUE(matches(*constraint, "2"));
}

TEST_F(Gbnf, SaysWhenNoTokenFits) {
  const auto constraint = compiler.constrain("root ::= \"a\" </s> \"b\"");
  constraint->accept('a');
  EXPECT_THAT(error_of([&] { constraint->allowed(); }), HasSubstr("allows none of the model's tokens"));
}

TEST_F(Gbnf, SharesStacksAndCounts) {
  // A parser with a stack for each reading would hold 2^300 of them.
  EXPECT_TRUE(
      matches(R"x(root ::= "(" root ")" | "(" root "]" | "")x", repeated("(", 300) + repeated(")]", 150)));
  EXPECT_TRUE(matches(R"(root ::= (("a"?){0,2000000000} "b"?){2000000000})", "aabab"));
  std::string chain = "root ::= r0\n";
  for (int i = 0; i < 5000; ++i) chain += fmt::format("r{0} ::= r{1} \"a\"? | r{1}\n", i, i + 1);
  EXPECT_TRUE(matches(chain + "r5000 ::= \"b\"", "b"));
}

TEST_F(Gbnf, AmbiguityPastTheLimitIsAnError) {
  std::string gbnf = "root ::= ";
  for (uint32_t i = 0; i < 2100; ++i) gbnf += fmt::format("[\\u{:04X}-\\uD000] | ", 0x100 + i);
  EXPECT_THAT(error_of([&] { compiler.constrain(gbnf)->allowed(); }), HasSubstr("too ambiguous"));
}

TEST_F(Gbnf, AnswersGoOnWhenTheirMatcherStartsAfresh) {
  // Each character adds a state of more than 512 bytes.
  const size_t depth = grammar::kMaxMatcherBytes / 512;
  const std::string gbnf = fmt::format(R"x(root ::= "(" root ")" | "a"{{{}}})x", depth);
  const auto waiting = compiler.constrain(gbnf);
  waiting->accept('(');
  EXPECT_TRUE(matches(gbnf, "((" + std::string(depth, 'a') + "))"));
  EXPECT_THAT(next_tokens(*waiting), testing::ElementsAre("(", "a"));
}

TEST_F(Gbnf, ThreadsShareAGrammar) {
  const std::string gbnf = R"x(root ::= "(" root ")" | [a-z]{3,20})x";
  std::vector<std::string> texts(4);
  std::vector<std::thread> threads;
  for (size_t i = 0; i < texts.size(); ++i) {
    threads.emplace_back([&, i] {
      std::mt19937 random(i);
      for (int n = 0; n < 20; ++n) texts[i] = sample(*compiler.constrain(gbnf), random, 1000).value_or("");
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const std::string& text : texts) EXPECT_TRUE(matches(gbnf, text)) << text;
}

TEST_F(Gbnf, DamagedGrammarsAreRefusedOrWork) {
  const std::string seed = R"x(root ::= list | <think> !<[97,99-100]>{1,3} # why
list ::= "[" (item ("," item){0,3})? "]"
item ::= [^\x00-\x1F\],]+ | "\u00e9<call>" . | list
)x";
  constexpr std::string_view kInsertions[] = {"(", ")",   "|",    "*",   "{2}",  "{9,",  "\"",
                                              "[", "]",   "\\",   "\n",  "root", "item", "<",
                                              "!", "::=", "\xC3", "\\U", "[]"};
  std::mt19937 random(1);
  int compiled = 0;
  for (int round = 0; round < 1200; ++round) {
    const std::string gbnf = mutated(seed, kInsertions, random);
    std::unique_ptr<TokenConstraint> constraint;
    if (!error_of([&] { constraint = compiler.constrain(gbnf); }).empty()) continue;
    ++compiled;
    EXPECT_EQ(error_of([&] { sample(*constraint, random, 6); }), "") << gbnf;
  }
  EXPECT_GT(compiled, 100);
}

}  // namespace
}  // namespace rondo::test
