#include "text/grammar/syntax.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/fail.h"
#include "base/strings.h"
#include "text/grammar/limits.h"
#include "text/utf8.h"

namespace rondo::grammar {
namespace {

class GbnfParser {
 public:
  explicit GbnfParser(std::string_view text) : rest_(utf8::without_mark(text)) {}

  Rules rules() {
    Rules rules;
    for (skip(true); !rest_.empty(); skip(true)) {
      const int line = line_;
      const std::string rule = name();
      if (rule.empty()) expected("a rule's name");
      skip(false);
      if (!take("::=")) expected(fmt::format("::= after '{}'", rule));
      skip(true);
      // As in llama.cpp, the last definition counts.
      rules[rule] = choice(0).expression;
      rules[rule].line = line;
      if (!rest_.empty() && rest_[0] != '\n' && rest_[0] != '\r') expected("the end of the line");
    }
    return rules;
  }

 private:
  using Kind = Expression::Kind;

  struct Nested {
    Expression expression;
    int height = 0;  // Of groups and repetitions.
  };

  [[noreturn]] void expected(std::string_view what) const {
    if (rest_.empty()) fail_in_grammar(line_, fmt::format("expected {}, but the grammar ends", what));
    if (rest_[0] == '\n' || rest_[0] == '\r') {
      fail_in_grammar(line_, fmt::format("expected {}, but the line ends", what));
    }
    if (static_cast<uint8_t>(rest_[0]) < ' ' && rest_[0] != '\t')
      fail_in_grammar(line_, fmt::format("expected {}, but found the byte {:#04x}", what, int{rest_[0]}));
    // A grammar copied from a web page has these. They are not skipped, since its literals would keep theirs.
    if (rest_.starts_with("\xC2\xA0"))
      fail_in_grammar(line_, fmt::format("expected {}, but found a no-break space (U+00A0)", what));
    std::string found;
    utf8::append_lossy(found, rest_.substr(0, std::min<size_t>(rest_.find_first_of("\r\n"), 20)), true);
    fail_in_grammar(line_, fmt::format("expected {}, but found '{}'", what, found));
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  bool take_newline() {
    const bool found = take("\r\n") || take("\n") || take("\r");
    line_ += found ? 1 : 0;
    return found;
  }

  void skip(bool newlines) {
    while (take(" ") || take("\t") || (newlines && take_newline()) || rest_.starts_with('#')) {
      if (rest_.starts_with('#')) rest_.remove_prefix(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    }
  }

  // A bar also continues a rule from the start of a later line.
  bool take_bar() {
    const GbnfParser before = *this;
    skip(true);
    if (take("|")) return true;
    *this = before;
    return false;
  }

  std::string name() {
    size_t size = 0;
    while (size < rest_.size() && is_name_character(rest_[size]) && rest_[size] != '.') ++size;
    const std::string_view word = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return std::string(word);
  }

  uint32_t number() {
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value > INT32_MAX) expected("a number below 2^31");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  char32_t hexadecimal(size_t digits) {
    uint32_t value = 0;
    const char* end = rest_.data() + std::min(digits, rest_.size());
    if (rest_.size() < digits || std::from_chars(rest_.data(), end, value, 16).ptr != end) {
      expected(fmt::format("{} hexadecimal digits", digits));
    }
    rest_.remove_prefix(digits);
    return value;
  }

  char32_t character() {
    if (take_newline()) return '\n';
    if (take("\\")) {
      if (take("x")) return hexadecimal(2);
      if (take("u")) return hexadecimal(4);
      if (take("U")) return hexadecimal(8);
      if (take("t")) return '\t';
      if (take("r")) return '\r';
      if (take("n")) return '\n';
      if (rest_.find_first_of("\\\"[]-^/'") != 0) expected("a known escape after the backslash");
    }
    const utf8::Sequence next = utf8::scan(rest_);
    rest_.remove_prefix(next.size);
    return next.first;
  }

  Expression literal() {
    Expression literal = {.kind = Kind::Literal, .line = line_};
    while (!take("\"")) {
      if (rest_.empty()) fail_in_grammar(literal.line, "a literal is never closed");
      const char32_t next = character();
      if (!RangeSet::characters().contains(next)) {
        fail_in_grammar(line_, fmt::format("U+{:04X} is not a character", static_cast<uint32_t>(next)));
      }
      literal.characters += next;
    }
    return literal;
  }

  Expression character_class() {
    const int line = line_;
    const bool negated = take("^");
    std::vector<Range> ranges;
    while (!take("]")) {
      if (rest_.empty()) fail_in_grammar(line, "a class is never closed");
      const char32_t first = character();
      const char32_t last = rest_.size() > 1 && rest_[1] != ']' && take("-") ? character() : first;
      if (last < first) fail_in_grammar(line_, "a range in a class runs backwards");
      ranges.push_back({first, last});
    }
    const RangeSet listed(std::move(ranges));
    const RangeSet& all = RangeSet::characters();
    return {.kind = Kind::Class, .line = line, .set = negated ? all - listed : all & listed};
  }

  Expression token(Kind kind) {
    Expression token = {.kind = kind, .line = line_};
    if (take("<[")) {
      std::vector<Range> ranges;
      do {
        const uint32_t first = number();
        ranges.push_back({first, take("-") ? number() : first});
        if (ranges.back().last < first) fail_in_grammar(line_, "a range of tokens runs backwards");
      } while (take(","));
      if (!take("]>")) expected("]>");
      token.set = RangeSet(std::move(ranges));
    } else {
      const size_t end = rest_.find_first_of(">\r\n");
      if (!rest_.starts_with('<') || end == rest_.npos || rest_[end] != '>')
        expected("a token such as <think>");
      token.name = rest_.substr(0, end + 1);
      rest_.remove_prefix(end + 1);
    }
    return token;
  }

  void check_nesting(int levels) const {
    if (levels > kMaxNesting) {
      fail_in_grammar(line_, fmt::format("nesting is deeper than the limit of {}", kMaxNesting));
    }
  }

  // Each of these reads nothing, and gives nothing, unless its construct comes next.

  std::optional<Nested> item(int depth) {
    if (take("\"")) return Nested{literal()};
    if (take("[")) return Nested{character_class()};
    if (take(".")) return Nested{{.kind = Kind::Class, .line = line_, .set = RangeSet::characters()}};
    if (rest_.starts_with('<')) return Nested{token(Kind::Token)};
    if (take("!")) return Nested{token(Kind::OtherToken)};
    if (take("(")) {
      check_nesting(depth + 1);
      const int line = line_;
      skip(true);
      Nested group = choice(depth + 1);
      if (!take(")")) expected(fmt::format("the ) of the group on line {}", line));
      ++group.height;
      return group;
    }
    std::string rule = name();
    if (rule.empty()) return std::nullopt;
    return Nested{{.kind = Kind::Rule, .line = line_, .name = std::move(rule)}};
  }

  std::optional<Range> repetition() {
    if (take("*")) return Range{0, kUnbounded};
    if (take("+")) return Range{1, kUnbounded};
    if (take("?")) return Range{0, 1};
    if (!take("{")) return std::nullopt;
    skip(true);
    const uint32_t min = rest_.starts_with(',') ? 0 : number();
    uint32_t max = min;
    skip(true);
    if (take(",")) {
      skip(true);
      max = rest_.starts_with('}') ? kUnbounded : number();
      skip(true);
    }
    if (!take("}")) expected("}");
    if (max < min) fail_in_grammar(line_, fmt::format("the repetition {{{},{}}} runs backwards", min, max));
    return Range{min, max};
  }

  static void append(Nested& whole, Nested part) {
    whole.height = std::max(whole.height, part.height);
    whole.expression.parts.push_back(std::move(part.expression));
  }

  static Nested unwrapped(Nested whole) {
    if (whole.expression.parts.size() != 1) return whole;
    return {std::move(whole.expression.parts[0]), whole.height};
  }

  Nested sequence(int depth) {
    Nested whole = {{.kind = Kind::Sequence, .line = line_}};
    while (std::optional<Nested> part = item(depth)) {
      skip(depth > 0);
      while (const std::optional<Range> times = repetition()) {
        Expression repeat = {.kind = Kind::Repeat, .line = line_, .min = times->first, .max = times->last};
        repeat.parts.push_back(std::move(part->expression));
        part->expression = std::move(repeat);
        check_nesting(++part->height);
        skip(depth > 0);
      }
      append(whole, std::move(*part));
    }
    return unwrapped(std::move(whole));
  }

  Nested choice(int depth) {
    Nested whole = {{.kind = Kind::Choice, .line = line_}};
    append(whole, sequence(depth));
    while (take_bar()) {
      skip(true);
      append(whole, sequence(depth));
    }
    return unwrapped(std::move(whole));
  }

  std::string_view rest_;
  int line_ = 1;
};

void check_references(const Expression& expression, const Rules& rules) {
  if (expression.kind == Expression::Kind::Rule && !rules.contains(expression.name))
    fail_in_grammar(expression.line, fmt::format("there is no rule '{}'", expression.name));
  for (const Expression& part : expression.parts) check_references(part, rules);
}

}  // namespace

void fail_in_grammar(int line, std::string_view message) { fail("grammar, line {}: {}", line, message); }

Rules parse_gbnf(std::string_view text) {
  if (text.size() > kMaxGrammarBytes) {
    fail("the grammar has {} bytes; the limit is {}", text.size(), kMaxGrammarBytes);
  }
  utf8::require_valid(text, "the grammar");
  Rules rules = GbnfParser(text).rules();
  if (!rules.contains("root")) fail("the grammar has no rule named 'root'");
  for (const auto& [name, body] : rules) check_references(body, rules);
  return rules;
}

}  // namespace rondo::grammar
