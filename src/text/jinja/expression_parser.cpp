#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/fail.h"

namespace rondo::jinja {
namespace {

using Kind = Expression::Kind;

// From the loosest binding to the tightest. In Jinja2 all of them group from the left, even `**`.
constexpr std::pair<Operator, Operator> kArithmeticLevels[] = {{Operator::Add, Operator::Subtract},
                                                               {Operator::Concatenate, Operator::Concatenate},
                                                               {Operator::Multiply, Operator::Modulo},
                                                               {Operator::Power, Operator::Power}};

// Takes the next token if it spells an operator from `first` to `last`.
std::optional<Operator> accept_operator(ExpressionParser& parser, Operator first, Operator last) {
  for (auto op = static_cast<int>(first); op <= static_cast<int>(last); ++op)
    if (parser.accept(spelling(static_cast<Operator>(op)))) return static_cast<Operator>(op);
  return std::nullopt;
}

[[noreturn]] void fail_nesting(int line) {
  fail_at(line, fmt::format("nesting is deeper than the limit of {}", kMaxNesting));
}

}  // namespace

const Token& ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

bool ExpressionParser::at(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::Name || token.kind == Token::Kind::Symbol) && token.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!at(word)) return false;
  ++position_;
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) fail_expecting(fmt::format("'{}'", word));
}

const Token& ExpressionParser::expect(Token::Kind kind, std::string_view description) {
  if (peek().kind != kind) fail_expecting(description);
  return tokens_[position_++];
}

Value ExpressionParser::expect_name() { return Value::string(expect(Token::Kind::Name, "a name").text); }

void ExpressionParser::fail_expecting(std::string_view expected) const {
  const Token& token = peek();
  fail_at(token.line,
          fmt::format("expected {}, got {}", expected,
                      token.kind == Token::Kind::String ? "a string" : fmt::format("'{}'", token.text)));
}

bool ExpressionParser::mentions(std::string_view name, size_t start) const {
  for (size_t i = start; i < position_; ++i)
    if (tokens_[i].kind == Token::Kind::Name && tokens_[i].text == name) return true;
  return false;
}

DepthGuard ExpressionParser::nest() {
  if (depth_ >= kMaxNesting) fail_nesting(peek().line);
  return DepthGuard(depth_);
}

void ExpressionParser::add_operand(Expression& parent, Expression operand) {
  if (operand.height >= kMaxNesting) fail_nesting(parent.line);
  parent.height = std::max(parent.height, operand.height + 1);
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::binary(Operator op, Expression left, Expression right) const {
  Expression result = node(Kind::Binary, {}, std::move(left), std::move(right));
  result.op = op;
  return result;
}

Expression ExpressionParser::expression_list(bool conditional) {
  Expression first = expression(conditional);
  if (!at(",")) return first;
  Expression tuple = node(Kind::Tuple, {}, std::move(first));
  while (accept(",") && !at(")") && peek().kind != Token::Kind::BlockEnd &&
         peek().kind != Token::Kind::OutputEnd)
    add_operand(tuple, expression(conditional));
  return tuple;
}

Expression ExpressionParser::expression(bool conditional) {
  const DepthGuard guard = nest();
  Expression result = disjunction();
  while (conditional && accept("if")) {
    Expression condition = disjunction();
    Expression otherwise = accept("else") ? expression() : constant({});
    result = node(Kind::Conditional, {}, std::move(condition), std::move(result), std::move(otherwise));
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression result = conjunction();
  while (accept("or")) result = node(Kind::Or, {}, std::move(result), conjunction());
  return result;
}

Expression ExpressionParser::conjunction() {
  Expression result = negation();
  while (accept("and")) result = node(Kind::And, {}, std::move(result), negation());
  return result;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const DepthGuard guard = nest();
  return node(Kind::Not, {}, negation());
}

Expression ExpressionParser::comparison() {
  Expression result = arithmetic(0);
  for (bool first = true;; first = false) {
    const bool negated = at("in", 1) && accept("not");
    const auto op = accept_operator(*this, Operator::Equal, Operator::In);
    if (!op) return result;
    if (first) result = node(Kind::Comparison, {}, std::move(result));
    add_operand(result, node(Kind::Compared, {}, arithmetic(0)));
    result.operands.back().op = negated ? Operator::NotIn : *op;
  }
}

Expression ExpressionParser::arithmetic(size_t level) {
  if (level == std::size(kArithmeticLevels)) return filtered(unary());
  Expression result = arithmetic(level + 1);
  while (const auto op =
             accept_operator(*this, kArithmeticLevels[level].first, kArithmeticLevels[level].second))
    result = binary(*op, std::move(result), arithmetic(level + 1));
  return result;
}

Expression ExpressionParser::unary() {
  const auto sign = accept_operator(*this, Operator::Add, Operator::Subtract);
  if (!sign) return postfix(primary());
  const DepthGuard guard = nest();
  return binary(*sign, constant(Value::integer(0)), unary());
}

Expression ExpressionParser::filtered(Expression subject) {
  while (true) {
    if (accept("|")) {
      subject = filter(std::move(subject));
    } else if (accept("is")) {
      subject = accept("not") ? node(Kind::Not, {}, test(std::move(subject))) : test(std::move(subject));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::filter(Expression subject) {
  Expression result = node(Kind::Filter, expect_name(), std::move(subject));
  if (accept("(")) return with_arguments(std::move(result));
  return result;
}

Expression ExpressionParser::test(Expression subject) {
  Expression result = node(Kind::Test, expect_name(), std::move(subject));
  if (accept("(")) return with_arguments(std::move(result));
  // One argument needs no parentheses: `n is divisibleby 3`.
  const bool starts_value =
      (peek().kind >= Token::Kind::Name && peek().kind <= Token::Kind::Float) || at("[") || at("{");
  if (starts_value && !at("else") && !at("or") && !at("and")) add_operand(result, postfix(primary()));
  return result;
}

Expression ExpressionParser::postfix(Expression subject) {
  while (true) {
    if (accept(".")) {
      subject = peek().kind == Token::Kind::Integer
                    ? node(Kind::Item, {}, std::move(subject), number())
                    : node(Kind::Attribute, expect_name(), std::move(subject));
    } else if (accept("[")) {
      subject = subscript(std::move(subject));
      expect("]");
    } else if (accept("(")) {
      subject = with_arguments(node(Kind::Call, {}, std::move(subject)));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::subscript(Expression subject) {
  const auto bound = [&] { return at(":") || at("]") ? constant(Value::none()) : expression(); };
  Expression start = at(":") ? bound() : expression();
  if (!accept(":")) return node(Kind::Item, {}, std::move(subject), std::move(start));
  Expression stop = bound();
  accept(":");
  return node(Kind::Slice, {}, std::move(subject), std::move(start), std::move(stop), bound());
}

Expression ExpressionParser::with_arguments(Expression call) {
  while (!at(")")) {
    if (accept("*")) {
      add_operand(call, node(Kind::Spread, {}, expression()));
    } else if (accept("**")) {
      add_operand(call, node(Kind::SpreadDict, {}, expression()));
    } else if (at("=", 1)) {
      Value name = expect_name();
      expect("=");
      add_operand(call, node(Kind::Keyword, std::move(name), expression()));
    } else {
      add_operand(call, expression());
    }
    if (!accept(",")) break;
  }
  expect(")");
  return call;
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return constant(Value::boolean(true));
  if (accept("false") || accept("False")) return constant(Value::boolean(false));
  if (accept("none") || accept("None")) return constant(Value::none());
  if (peek().kind == Token::Kind::Name) return node(Kind::Variable, expect_name());
  if (peek().kind == Token::Kind::Integer || peek().kind == Token::Kind::Float) return number();
  if (peek().kind == Token::Kind::String) {
    Text text;
    while (peek().kind == Token::Kind::String) text.append(tokens_[position_++].text);
    return constant(Value(std::move(text)));
  }
  if (accept("[")) return collection(Kind::List, "]");
  if (accept("{")) return collection(Kind::Dict, "}");
  if (!accept("(")) fail_expecting("an expression");
  Expression inner = at(")") ? node(Kind::Tuple, {}) : expression_list();
  expect(")");
  return inner;
}

Expression ExpressionParser::number() {
  const Token& token = tokens_[position_++];
  const auto parse = [&](auto value) {
    if (std::from_chars(token.text.data(), token.text.data() + token.text.size(), value).ec != std::errc())
      fail_at(token.line, fmt::format("{} does not fit in 64 bits", token.text));
    return value;
  };
  return constant(token.kind == Token::Kind::Integer ? Value::integer(parse(int64_t{0}))
                                                     : Value::real(parse(0.0)));
}

Expression ExpressionParser::collection(Kind kind, std::string_view closing) {
  Expression result = node(kind, {});
  while (!at(closing)) {
    add_operand(result, expression());
    if (kind == Kind::Dict) {
      expect(":");
      add_operand(result, expression());
    }
    if (!accept(",")) break;
  }
  expect(closing);
  return result;
}

Expression ExpressionParser::target() {
  const DepthGuard guard = nest();
  Expression first = single_target();
  if (!at(",")) return first;
  Expression tuple = node(Kind::Tuple, {}, std::move(first));
  while (accept(",") && !at(")") && !at("in") && !at("=")) add_operand(tuple, single_target());
  return tuple;
}

Expression ExpressionParser::single_target() {
  if (accept("(")) {
    Expression inner = target();
    expect(")");
    return inner;
  }
  Expression variable = node(Kind::Variable, expect_name());
  if (accept(".")) return node(Kind::Attribute, expect_name(), std::move(variable));
  return variable;
}

}  // namespace rondo::jinja
