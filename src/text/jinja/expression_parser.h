#pragma once

#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/limits.h"
#include "text/jinja/syntax.h"

namespace rondo::jinja {

// A cursor over tokens, and Jinja2's grammar of expressions. A `word` is a name or a symbol.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(size_t ahead = 0) const;
  bool at(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  // `description` names the kind in an error.
  const Token& expect(Token::Kind kind, std::string_view description);
  Value expect_name();
  [[noreturn]] void fail_expecting(std::string_view expected) const;
  size_t position() const { return position_; }
  // Whether the name occurs between `start` and the cursor.
  bool mentions(std::string_view name, size_t start) const;
  // Counts one level of blocks or brackets against kMaxNesting.
  DepthGuard nest();

  // With `conditional` off, a following `if` is left alone.
  Expression expression(bool conditional = true);
  // An expression, or several with commas, which make a tuple.
  Expression expression_list(bool conditional = true);
  // What can be assigned to: a name, `namespace.name`, or a tuple of targets.
  Expression target();
  // `name(arguments)`, applied to `subject`.
  Expression filter(Expression subject);

  template <typename... Operands>
  Expression node(Expression::Kind kind, Value value, Operands... operands) const {
    Expression result{.kind = kind, .line = tokens_[position_ - 1].line, .value = std::move(value)};
    (add_operand(result, std::move(operands)), ...);
    return result;
  }

 private:
  static void add_operand(Expression& parent, Expression operand);
  Expression constant(Value value) const { return node(Expression::Kind::Constant, std::move(value)); }
  Expression binary(Operator op, Expression left, Expression right) const;

  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(size_t level);
  Expression unary();
  Expression filtered(Expression subject);
  Expression postfix(Expression subject);
  Expression primary();
  Expression number();
  Expression collection(Expression::Kind kind, std::string_view closing);
  Expression subscript(Expression subject);
  Expression test(Expression subject);
  Expression single_target();
  // After the opening parenthesis.
  Expression with_arguments(Expression call);

  std::vector<Token> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace rondo::jinja
