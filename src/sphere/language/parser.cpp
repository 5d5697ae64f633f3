#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <utility>

#include "sphere/language/budget.h"
#include "sphere/language/lexer.h"
#include "sphere/language/syntax.h"

namespace rondo::sphere::language {
namespace {

struct Infix {
  std::string_view symbol;
  int precedence;
  std::string_view function;
};

// Powers bind tighter than prefixes, and those tighter than all of these.
constexpr std::array<Infix, 19> kInfixes = {{
    {"||", 1, ""},      {"&&", 2, ""},        {"|", 3, "or"},        {"&", 4, "and"},
    {"==", 5, "eq"},    {"~=", 5, "ne"},      {"<", 5, "lt"},        {"<=", 5, "le"},
    {">", 5, "gt"},     {">=", 5, "ge"},      {":", 6, "colon"},     {"+", 7, "plus"},
    {"-", 7, "minus"},  {"*", 8, "mtimes"},   {"/", 8, "mrdivide"},  {"\\", 8, "mldivide"},
    {".*", 8, "times"}, {"./", 8, "rdivide"}, {".\\", 8, "ldivide"},
}};

class Parser {
 public:
  explicit Parser(Script& script) : script_(script) {
    Tokens all = tokenize(script.source);
    tokens_ = std::move(all.tokens);
    script.pragmas = std::move(all.pragmas);
  }

  void file() {
    // Either every function has an `end`, or none has.
    std::optional<Function> closed, open;
    while (skip_separators(), next().kind != Token::Kind::FileEnd) {
      Function parsed = function();
      std::optional<Function>& first = accept("end") ? closed : open;
      if (!first) first = Function{parsed.name, parsed.span};
      if (closed && open) {
        refuse(open->span, fmt::format("expected an 'end' for '{}', or for a block in it, since '{}' has one",
                                       open->name, closed->name));
      }
      if (script_.functions.contains(parsed.name))
        refuse(parsed.span, fmt::format("the function '{}' is defined twice", parsed.name));
      const std::string name = parsed.name;
      script_.functions.emplace(name, std::move(parsed));
    }
  }

 private:
  using Kind = Expression::Kind;

  const Token& next(size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }
  const Token& take() { return tokens_[std::min(at_++, tokens_.size() - 1)]; }
  bool sees(std::string_view text) const { return next().text == text; }
  bool sees_separator() const { return sees(";") || sees(",") || sees("\n"); }

  bool accept(std::string_view text) {
    if (!sees(text)) return false;
    ++at_;
    return true;
  }

  void skip_separators() {
    while (sees_separator()) ++at_;
  }

  [[noreturn]] void refuse(const Span& span, std::string reason) const {
    fail_at(script_.source, span, std::move(reason));
  }

  [[noreturn]] void expected(std::string_view what) const {
    const Token& token = next();
    const std::string found = token.kind == Token::Kind::FileEnd   ? "the end of the file"
                              : token.kind == Token::Kind::LineEnd ? "the end of the line"
                              : token.kind == Token::Kind::Text    ? "a text"
                                                                   : fmt::format("'{:.40}'", token.text);
    refuse(token.span, fmt::format("expected {}, but found {}", what, found));
  }

  void expect(std::string_view text) {
    if (!accept(text)) expected(fmt::format("'{}'", text));
  }

  void check_nesting() const {
    if (nesting_ > kMostNesting)
      refuse(next().span, fmt::format("this is nested more than {} deep, which is the limit", kMostNesting));
  }

  // Ends at the last token taken.
  Expression make(Kind kind, const Span& mark, std::string_view name = {},
                  std::vector<Expression> operands = {}) const {
    Expression made{.kind = kind, .span = mark, .mark = mark, .name = std::string(name)};
    if (!operands.empty() && operands[0].span.begin < mark.begin) made.span = operands[0].span;
    made.span.end = std::max(mark.end, tokens_[at_ - 1].span.end);
    for (const Expression& operand : operands) made.height = std::max(made.height, operand.height + 1);
    if (made.height > kMostDepth)
      refuse(mark,
             fmt::format("this expression is more than {} operations deep, which is the limit", kMostDepth));
    made.operands = std::move(operands);
    return made;
  }

  // A braced list would copy its trees.
  template <typename... Expressions>
  static std::vector<Expression> list_of(Expressions... expressions) {
    std::vector<Expression> list;
    (list.push_back(std::move(expressions)), ...);
    return list;
  }

  Expression name(std::string_view what) {
    if (next().kind != Token::Kind::Name) expected(what);
    const Token& token = take();
    return make(Kind::Name, token.span, token.text);
  }

  // The names of a header, after their opening bracket.
  std::vector<Expression> names(std::string_view closing) {
    const bool outputs = closing == "]";
    std::vector<Expression> list;
    std::set<std::string> seen;
    while (!accept(closing)) {
      if (!list.empty() && !accept(",") && !(outputs && next().kind == Token::Kind::Name))
        expected(fmt::format("',' or '{}'", closing));
      if (!outputs && sees("~")) {
        list.push_back(make(Kind::Ignored, take().span));
        continue;
      }
      list.push_back(name(outputs ? "the name of an output" : "the name of an argument"));
      const Expression& last = list.back();
      if (last.name == "varargin" || last.name == "varargout")
        refuse(last.span, fmt::format("'{}' is not supported; name each one", last.name));
      if (!seen.insert(last.name).second) refuse(last.span, fmt::format("'{}' is named twice", last.name));
    }
    return list;
  }

  Function function() {
    expect("function");
    Function parsed;
    if (accept("[")) {
      parsed.outputs = names("]");
      expect("=");
    } else if (next(1).text == "=") {
      parsed.outputs.push_back(name("the name of an output"));
      ++at_;
    }
    const Expression called = name("the function's name");
    parsed.name = called.name;
    parsed.span = called.span;
    if (accept("(")) parsed.arguments = names(")");
    parsed.body = block();
    if (!sees("end") && !sees("function") && next().kind != Token::Kind::FileEnd) expected("a statement");
    return parsed;
  }

  Block block() {
    const Deeper deeper(nesting_);
    check_nesting();
    Block statements;
    while (skip_separators(), !sees_block_end()) {
      statements.push_back(statement());
      if (!sees_separator() && !sees_block_end()) expected("an operator, ';' or the end of the line");
    }
    return statements;
  }

  bool sees_block_end() const {
    return next().kind == Token::Kind::FileEnd || sees("end") || sees("else") || sees("elseif") ||
           sees("case") || sees("otherwise") || sees("function");
  }

  Statement statement() {
    Statement parsed{.span = next().span};
    if (next().kind != Token::Kind::Keyword) {
      assignment(parsed);
      return parsed;
    }
    const std::string_view keyword = take().text;
    if (keyword == "break" || keyword == "continue") {
      if (loops_ == 0) refuse(parsed.span, fmt::format("'{}' stands outside a loop", keyword));
      parsed.kind = keyword == "break" ? Statement::Kind::Break : Statement::Kind::Continue;
      return parsed;
    }
    if (keyword == "return") {
      parsed.kind = Statement::Kind::Return;
      return parsed;
    }
    if (keyword == "if") {
      branches(parsed);
    } else if (keyword == "switch") {
      cases(parsed);
    } else if (keyword == "for" || keyword == "while") {
      loop(parsed, keyword == "for");
    } else {
      refuse(parsed.span, fmt::format("'{}' is not supported", keyword));
    }
    if (!accept("end")) expected(fmt::format("an 'end' for the '{}' of line {}", keyword, parsed.span.line));
    return parsed;
  }

  void branches(Statement& parsed) {
    parsed.kind = Statement::Kind::If;
    do {
      parsed.values.push_back(expression());
      parsed.blocks.push_back(block());
    } while (accept("elseif"));
    if (accept("else")) parsed.blocks.push_back(block());
  }

  void cases(Statement& parsed) {
    parsed.kind = Statement::Kind::Switch;
    parsed.targets.push_back(expression());
    skip_separators();
    while (sees("case")) {
      const Span mark = take().span;
      std::vector<Expression> labels;
      if (accept("{")) {
        labels = row("}");
        expect("}");
      } else {
        labels.push_back(expression());
      }
      parsed.values.push_back(make(Kind::Operator, mark, "horzcat", std::move(labels)));
      parsed.blocks.push_back(block());
    }
    if (accept("otherwise")) parsed.blocks.push_back(block());
  }

  void loop(Statement& parsed, bool counted) {
    parsed.kind = counted ? Statement::Kind::For : Statement::Kind::While;
    const bool bracketed = counted && accept("(");
    if (counted) {
      parsed.targets.push_back(name("the name of the loop's variable"));
      expect("=");
    }
    parsed.values.push_back(expression());
    if (bracketed) expect(")");
    const Deeper inside(loops_);
    parsed.blocks.push_back(block());
  }

  // Whether the next '[' closes on its line, before a '='.
  bool sees_targets() const {
    if (!sees("[")) return false;
    int open = 0;
    for (size_t i = 0; next(i).text != "\n" && next(i).kind != Token::Kind::FileEnd; ++i) {
      if (next(i).text == "[") ++open;
      if (next(i).text == "]" && --open == 0) return next(i + 1).text == "=";
    }
    return false;
  }

  void assignment(Statement& parsed) {
    if (sees_targets()) {
      ++at_;
      do {
        if (!parsed.targets.empty()) accept(",");
        if (next().kind != Token::Kind::Name && !sees("~")) expected("a variable to assign to");
        parsed.targets.push_back(sees("~") ? make(Kind::Ignored, take().span) : primary());
      } while (!accept("]"));
      ++at_;
    } else {
      Expression first = expression();
      const bool is_named = first.kind == Kind::Name || first.kind == Kind::Call;
      if (!accept("=")) {
        // Only a call can have an effect. The rest is most often a line that lacks its '...'.
        if (!is_named)
          refuse(first.span, "this value is not used; expected an assignment, or '...' on the line before");
        parsed.values.push_back(std::move(first));
        return;
      }
      if (!is_named) refuse(first.span, "expected a variable to assign to");
      parsed.targets.push_back(std::move(first));
    }
    parsed.values.push_back(expression());
  }

  // `in_matrix` holds directly within brackets, where [a -b] and [a (b)] have two elements.
  Expression expression(bool in_matrix = false, int lowest = 1) {
    Expression left = prefixed(in_matrix);
    while (true) {
      const auto* infix = std::ranges::find(kInfixes, next().text, &Infix::symbol);
      if (infix == kInfixes.end() || infix->precedence < lowest) return left;
      if (in_matrix && (sees("+") || sees("-")) && next().follows_blank && !next(1).follows_blank)
        return left;
      const Span mark = take().span;
      std::vector<Expression> operands = list_of(std::move(left));
      operands.push_back(expression(in_matrix, infix->precedence + 1));
      if (infix->symbol == ":" && accept(":"))
        operands.push_back(expression(in_matrix, infix->precedence + 1));
      const Kind kind = infix->symbol == "||"   ? Kind::OrElse
                        : infix->symbol == "&&" ? Kind::AndThen
                                                : Kind::Operator;
      left = make(kind, mark, infix->function, std::move(operands));
    }
  }

  // An exponent may have prefixes, but the next power or transpose applies to the whole: a^-b' is (a^(-b))'.
  Expression prefixed(bool in_matrix, bool is_exponent = false) {
    const Deeper deeper(nesting_);
    check_nesting();
    if (sees("-") || sees("+") || sees("~")) {
      const Token& prefix = take();
      return make(Kind::Operator, prefix.span,
                  prefix.text == "-"   ? "uminus"
                  : prefix.text == "+" ? "uplus"
                                       : "not",
                  list_of(prefixed(in_matrix, is_exponent)));
    }
    Expression base = primary(in_matrix);
    while (!is_exponent) {
      const Token& token = next();
      if (accept("'") || accept(".'")) {
        base = make(Kind::Operator, token.span, "transpose", list_of(std::move(base)));
      } else if (accept("^") || accept(".^")) {
        base = make(Kind::Operator, token.span, token.text == "^" ? "mpower" : "power",
                    list_of(std::move(base), prefixed(in_matrix, true)));
      } else {
        break;
      }
    }
    return base;
  }

  Expression primary(bool in_matrix = false) {
    const Token& token = next();
    if (token.kind == Token::Kind::Name) return named(in_matrix);
    if (token.kind == Token::Kind::Number) {
      Expression number = make(Kind::Number, take().span);
      number.number = token.number;
      return number;
    }
    if (token.kind == Token::Kind::Text) return make(Kind::Text, take().span, unquoted(token.text));
    if (subscripts_ > 0 && accept("end")) return make(Kind::End, token.span);
    if (accept("[")) return matrix(token.span);
    if (accept("@")) return handle(token.span, in_matrix);
    if (sees("{")) refuse(token.span, "cell arrays are not supported");
    if (!accept("(")) expected("a value");
    Expression inner = expression();
    expect(")");
    inner.span = {token.span.begin, tokens_[at_ - 1].span.end, token.span.line};
    return inner;
  }

  static std::string unquoted(std::string_view quoted) {
    std::string text;
    for (size_t i = 1; i + 1 < quoted.size(); i += quoted[i] == quoted[0] ? 2 : 1) text += quoted[i];
    return text;
  }

  Expression named(bool in_matrix) {
    const Token& token = take();
    if (sees(".")) refuse(next().span, "structures are not supported; expected '.*', './' or '.^'");
    if (sees("{") && !next().follows_blank) refuse(next().span, "cell arrays are not supported");
    if ((in_matrix && next().follows_blank) || !accept("(")) return make(Kind::Name, token.span, token.text);

    const Deeper inside(subscripts_);
    std::vector<Expression> arguments;
    while (!accept(")")) {
      if (!arguments.empty() && !accept(",")) expected("',' or ')'");
      const bool whole_axis = sees(":") && (next(1).text == "," || next(1).text == ")");
      arguments.push_back(whole_axis ? make(Kind::Colon, take().span) : expression());
    }
    return make(Kind::Call, token.span, token.text, std::move(arguments));
  }

  Expression handle(const Span& mark, bool in_matrix) {
    if (!accept("(")) return make(Kind::Handle, mark, name("'(' or the name of a function").name);
    std::vector<Expression> operands = names(")");
    operands.push_back(expression(in_matrix));
    return make(Kind::Lambda, mark, {}, std::move(operands));
  }

  std::vector<Expression> row(std::string_view closing) {
    std::vector<Expression> elements;
    while (!sees(closing) && !sees(";") && !sees("\n")) {
      if (next().kind == Token::Kind::FileEnd || sees("=") || (sees_block_end() && subscripts_ == 0))
        expected(fmt::format("'{}'", closing));
      elements.push_back(expression(true));
      if (!accept(",") && !next().follows_blank && !sees(closing) && !sees_separator())
        expected(fmt::format("',' or '{}'", closing));
    }
    return elements;
  }

  Expression matrix(const Span& opening) {
    std::vector<Expression> rows;
    while (!accept("]")) {
      if (accept(";") || accept("\n")) continue;
      rows.push_back(make(Kind::Operator, opening, "horzcat", row("]")));
    }
    return make(Kind::Operator, opening, "vertcat", std::move(rows));
  }

  Script& script_;
  std::vector<Token> tokens_;
  size_t at_ = 0;
  int nesting_ = 0;
  int loops_ = 0;       // That are open.
  int subscripts_ = 0;  // Likewise: `end` is a value within them.
};

}  // namespace

Script parse(Source source) {
  Script script{.source = cleaned(std::move(source))};
  Parser(script).file();
  return script;
}

}  // namespace rondo::sphere::language
