#include "text/chat_template.h"

#include <gmock/gmock.h>

#include "rondo/error.h"
#include "support/mutations.h"
#include "support/repeated.h"
#include "text/jinja/limits.h"

namespace rondo {
namespace {

using test::repeated;
using testing::HasSubstr;

struct Case {
  std::string source;
  std::string expected;
};

// The rendered text, with untrusted pieces between « and », or the error.
std::string marked(const std::string& source, const ChatMessage& message = {"user", "<a> b"},
                   const ChatOptions& options = {}) {
  try {
    std::string text;
    for (const TextPiece& piece : ChatTemplate(source).render({&message, 1}, options))
      text += piece.trusted ? piece.text : "«" + piece.text + "»";
    return text;
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(ChatTemplate, ContentStaysUntrustedThroughEveryOperation) {
  const Case cases[] = {
      {"{{ '<s>' + c + '</s>' }}", "<s>«<a> b»</s>"},
      {"{{ c ~ c }}{{ c * 2 }}", "«<a> b<a> b<a> b<a> b»"},
      {"{{ (' x ' ~ c ~ ' ') | trim }}", "x «<a> b»"},
      {"{{ ('x' ~ c ~ 'y')[::-1] }}", "y«b >a<»x"},
      {"{{ ('x' ~ c)[:3] }}|{{ c[0] }}", "x«<a»|«<»"},
      {"{{ ('x' ~ c).upper() }}", "X«<A> B»"},
      {"{{ c.split() | join('-') }}", "«<a>»-«b»"},
      {"{{ c.replace('a', 'z') }}", "«<»z«> b»"},
      {"{{ 'x-y' | replace('-', c) }}", "x«<a> b»y"},
      {"{{ 'x b'.partition(c[3]) | join }}", "x b"},
      {"{{ c.join('xy') }}", "x«<a> b»y"},
      {"{% for x in c %}{{ x }}{% endfor %}", "«<a> b»"},
      {"{{ {c: [c]} | tojson }}", "{\"«<a> b»\": [\"«<a> b»\"]}"},
      {"{{ [1, 2] | tojson(separators=(c, c)) }}", "[1«<a> b»2]"},
      {"{{ '\\d' ~ c }}", "\\d«<a> b»"},
      {"{{ [c] }}", "['«<a> b»']"},
      {"{{ '[%s]' % c }}{{ '[{}]'.format(c) }}", "[«<a> b»][«<a> b»]"},
      {"{{ '{:>6}'.format(c) }}", "« <a> b»"},
      {"{{ (c ~ '{}').format('x') }}", "«<a> b»x"},
      {"{{ c | safe }}{{ c | e }}", "«<a> b&lt;a&gt; b»"},
      {"{{ strftime_now(c) }}", "«<a> b»"},
      {"{% macro m(x) %}[{{ x }}]{% endmacro %}{{ m(c) }}", "[«<a> b»]"},
      {"{% set x | upper %}y{{ c }}{% endset %}{{ x }}", "Y«<A> B»"},
  };
  for (const auto& [source, expected] : cases)
    EXPECT_EQ(marked("{% set c = messages[0].content %}" + source), expected) << source;
}

TEST(ChatTemplate, OnlyStandardRolesCanSpellAControlToken) {
  const std::string source = "{{ '<|' + messages[0].role + '|>' }}";
  EXPECT_EQ(marked(source, {"assistant", ""}), "<|assistant|>");
  EXPECT_EQ(marked(source, {"end", ""}), "<|«end»|>");
}

TEST(ChatTemplate, SpecialTokensAreTrustedAndJsonIsNot) {
  EXPECT_EQ(marked("{{ bos_token }}{{ tools[0] }}-{{ day }}-{{ messages[0].name }}{{ eos_token is defined }}",
                   {"user", "", R"({"name": "n"})"},
                   {.bos_token = "<s>", .tools_json = R"(["t"])", .variables_json = R"({"day": "d"})"}),
            "<s>«t»-«d»-«n»False");
}

TEST(ChatTemplate, ContentIsNeverReadAsATemplate) {
  const std::string content = std::string("{{ 1 }} \xFF\x80 {% x") + '\0';
  EXPECT_EQ(marked("{{ messages[0].content | trim | lower }}", {"user", content}), "«" + content + "»");
}

TEST(ChatTemplate, ReadsAFileSavedOnWindows) {
  EXPECT_EQ(marked("\xEF\xBB\xBF{% if true %}\r\na\r\n{% endif %}\r\nb\r\n"), "a\nb");
}

TEST(ChatTemplate, FormatsTheGivenTime) {
  constexpr std::time_t kMidJuly2024 = 1'721'044'800;
  EXPECT_EQ(marked("{{ strftime_now('%b %Y') }}", {}, {.now = kMidJuly2024}), "Jul 2024");
}

TEST(ChatTemplate, ErrorsGiveTheLineAndTheCause) {
  const Case cases[] = {
      {"a\n{{ raise_exception('Roles must alternate') }}", "line 2: Roles must alternate"},
      {"{# \n\n #}{{ missing.x }}", "line 3: 'missing' is undefined"},
      {"{{ 'a\nb' }}{{ 'a' + messages[0].name }}", "line 2: 'name' is undefined"},
      {"{% macro m() %}\n{{ 1 + 'a' }}{% endmacro %}\n\n{{ m() }}",
       "line 2: cannot apply '+' to int and str"},
      {"\n{% if x %}\n\n", "line 2: the block is never closed by 'endif'"},
      {"{% for x in y %}\n{% endif %}", "line 2: unexpected tag 'endif'"},
      {"{% include 'x' %}", "line 1: unexpected tag 'include'"},
      {"\n{{ x\n", "line 2: '{{' is never closed"},
      {"{{ 'x }}", "line 1: the string is never closed"},
      {"{# x", "line 1: the comment is never closed"},
      {"{{ (1 }}", "line 1: expected ')', got '}}'"},
      {"{{ 1 ? 2 }}", "line 1: unexpected character '?'"},
      {"{{ x | nope }}", "line 1: there is no filter named 'nope'"},
      {"{% break %}", "line 1: 'break' is outside a loop"},
      {"{{ [].append(1) }}", "line 1: a template cannot change a list in place"},
      {"{{ 1 // 0 }}", "line 1: division by zero"},
      {"{{ 2 ** 63 }}", "line 1: the result of '**' does not fit in 64 bits"},
      {"{% set n = namespace() %}{% with %}{% macro m() %}{% endmacro %}{% set n.m = m %}{% endwith %}{{ "
       "n.m() }}",
       "line 1: the macro 'm' is called after the block that defined it ended"},
  };
  for (const auto& [source, expected] : cases) EXPECT_EQ(marked(source), "chat template, " + expected);
}

TEST(ChatTemplate, RefusesMalformedJson) {
  EXPECT_THAT(marked("", {}, {.tools_json = "[1,"}), HasSubstr("tools: malformed JSON at byte 4"));
  EXPECT_THAT(marked("", {}, {.tools_json = "{}"}), HasSubstr("expected a JSON array"));
  EXPECT_THAT(marked("", {}, {.variables_json = "[]"}), HasSubstr("expected a JSON object"));
  EXPECT_THAT(marked("", {}, {.tools_json = repeated("[", 100'000)}), HasSubstr("limit of 200"));
}

TEST(ChatTemplate, EveryLimitIsAnError) {
  const std::string nesting = "nesting is deeper than the limit of 200";
  const std::string steps = "limit of 20000000 steps";
  const auto looped = [](const std::string& start, const std::string& next, int turns) {
    return "{% set n = namespace(x=" + start + ") %}{% for i in range(" + std::to_string(turns) +
           ") %}{% set n.x = " + next + " %}{% endfor %}";
  };
  const Case cases[] = {
      {std::string(jinja::kMaxSourceBytes + 1, 'x'), "the limit is 1048576"},
      {"{{ " + repeated("(", 5000) + " }}", nesting},
      {"{{ " + repeated("not ", 5000) + "x }}", nesting},
      {"{{ " + repeated("-", 5000) + "1 }}", nesting},
      {"{{ 1" + repeated(" + 1", 5000) + " }}", nesting},
      {"{{ x" + repeated(" | trim", 5000) + " }}", nesting},
      {"{% set " + repeated("(", 5000) + " %}", nesting},
      {repeated("{% if x %}", 5000), nesting},
      {looped("[]", "[n.x]", 5000), "nested deeper than the limit of 200"},
      {looped("[]", "[n.x.copy]", 5000), "nested deeper than the limit of 200"},
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "recursion is deeper than the limit of 1000"},
      {"{{ 'x' | map(*['map'] * 5000) }}", "limit of 200 arguments"},
      {"{{ range(100001) }}", "limit of 100000 items"},
      {looped("'x'", "n.x + n.x", 64), "limit of 33554432 bytes"},
      {"{% for i in range(1000) %}{{ 'xxxxxxxxxx' * 10000 }}{% endfor %}", "limit of 33554432 bytes"},
      {"{% for i in range(100000) %}{% set x = range(100000) %}{% endfor %}", steps},
      {looped("[]", "[n.x, n.x]", 64) + "{{ n.x == n.x }}", steps},
      {"{{ '{:999999999}'.format(1) }}", "is not supported"},
  };
  for (const auto& [source, expected] : cases)
    EXPECT_THAT(marked(source), HasSubstr(expected)) << source.substr(0, 100);
}

TEST(ChatTemplate, ChainsAndCyclesOfNamespacesAreFreed) {
  EXPECT_EQ(marked("{% set n = namespace(x=1) %}{% for i in range(100000) %}{% set n.x = namespace(x=n.x, "
                   "n=n) %}{% endfor %}ok"),
            "ok");
}

TEST(ChatTemplate, ALongConversationFitsTheLimits) {
  const std::vector<ChatMessage> messages(5000, {"user", std::string(1000, 'x')});
  const ChatTemplate chat(
      "{% for m in messages %}{{ '<' + m.role + '>' + m.content | trim + '\n' }}{% endfor %}");
  EXPECT_EQ(chat.render(messages).size(), 2 * messages.size() + 1);
}

// Cuts give every kind of unfinished tag, string and escape.
TEST(ChatTemplate, EveryTruncationRendersOrGivesALine) {
  const std::string source =
      "{#- c -#}{% macro m(a, b={'k': [1.5e1, (2,)]}) -%}{{ a[1:-1] ~ '\\u00e9\\n' if b is mapping else "
      "b.k.0 }}"
      "{%- endmacro %}{% raw %}{{{% endraw %}{% for x, y in {'é': 1} | items if x not in [] %}{{ m(x) }}{% "
      "endfor %}";
  for (size_t size = 0; size <= source.size(); ++size)
    EXPECT_THAT(marked(source.substr(0, size)),
                testing::AnyOf("", "{", "{{", "{{{", "{{é\n", HasSubstr("line 1: ")))
        << size;
}

// Anything but an Error, or a fault that a sanitizer sees, fails this.
TEST(ChatTemplate, DamagedTemplatesRenderOrGiveALine) {
  const std::string source =
      R"({% macro show(x, depth=0) %}{% if x is mapping %}{% for k, v in x | dictsort %}
{{ '%s=%3d' % (k, depth) }}{{ show(v, depth + 1) }}{% endfor %}{% else %}{{ x | tojson(indent=2) }}{% endif %}
{% endmacro %}{% set n = namespace(last=-1, text='') %}{% for m in messages[::-1] if m.role != 'tool' %}
{% set n.text = n.text ~ m.content.split(' ')[-1].lstrip('\n')[1:4] * 2 %}{{ show(m) | indent(4) }}
{{ '{:>5}'.format(loop.index0) }}{{ range(3) | map('string') | join(',') }}{% endfor %}{{ n.text[0] | default }})";
  constexpr auto kInsertions = std::to_array<std::string_view>({"0",           "-1",
                                                                "999",         "9223372036854775807",
                                                                "1e308",       "none",
                                                                "x",           "n",
                                                                "loop",        "[]",
                                                                "{}",          "''",
                                                                "é",           " ** ",
                                                                " // ",        "[:]",
                                                                "()",          ".items()",
                                                                " | int",      " | list",
                                                                " | first",    " | round(400)",
                                                                "{% break %}", "\\"});
  std::mt19937 random;
  int rendered = 0;
  for (int i = 0; i < 3000; ++i) {
    const std::string damaged = mutated(source, kInsertions, random);
    try {
      const ChatMessage message = {"user", "a wörd", R"({"call": {"to": [1, 2.5, null]}})"};
      ChatTemplate(damaged).render({&message, 1});
      ++rendered;
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), testing::StartsWith("chat template")) << damaged;
    }
  }
  EXPECT_GT(rendered, 100);  // Enough get past the parser.
}

}  // namespace
}  // namespace rondo
