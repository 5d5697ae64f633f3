#include "text/jinja/parser.h"

#include <algorithm>
#include <initializer_list>

#include "base/fail.h"
#include "text/jinja/expression_parser.h"

namespace rondo::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : in_(lex(source)) {}

  Body whole() { return statements({}); }

 private:
  // Stops at the end, or at the word of a tag that is one of `enders`.
  Body statements(std::initializer_list<std::string_view> enders) {
    const DepthGuard guard = in_.nest();
    Body body;
    while (in_.peek().kind != Token::Kind::End) {
      const Token& token = in_.expect(in_.peek().kind, "");
      Statement statement{.line = token.line};
      if (token.kind == Token::Kind::Data) {
        statement.expressions.push_back(in_.node(Expression::Kind::Constant, Value::string(token.text)));
      } else if (token.kind == Token::Kind::OutputBegin) {
        statement.expressions.push_back(in_.expression_list());
        in_.expect(Token::Kind::OutputEnd, "'}}'");
      } else {
        if (std::any_of(enders.begin(), enders.end(), [&](std::string_view word) { return in_.at(word); }))
          break;
        tag(statement);
        in_.expect(Token::Kind::BlockEnd, "'%}'");
      }
      body.push_back(std::move(statement));
    }
    return body;
  }

  // Closes the open tag, and adds the body that follows it. The last of `enders` ends the whole statement.
  void add_body(Statement& statement, std::initializer_list<std::string_view> enders) {
    in_.accept(":");
    in_.expect(Token::Kind::BlockEnd, "'%}'");
    statement.bodies.push_back(statements(enders));
    if (in_.peek().kind == Token::Kind::End)
      fail_at(statement.line, fmt::format("the block is never closed by '{}'", *std::rbegin(enders)));
  }

  void add_last_body(Statement& statement, std::string_view ender) {
    add_body(statement, {ender});
    in_.expect(ender);
  }

  void tag(Statement& statement) {
    const std::string& word = in_.expect(Token::Kind::Name, "the name of a tag").text;
    if (word == "if") return if_tag(statement);
    if (word == "for") return for_tag(statement);
    if (word == "set") return set_tag(statement);
    if (word == "filter") return filter_tag(statement);
    if (word == "with") return with_tag(statement);
    if (word == "call") return call_tag(statement);
    if (word == "macro") {
      statement.name = in_.expect_name();
      add_parameters(statement);
      return add_macro_body(statement, "endmacro");
    }
    if (word == "generation") {  // Marks the assistant's text for training; here it is only a scope.
      statement.kind = Statement::Kind::With;
      return add_last_body(statement, "endgeneration");
    }
    if (word != "break" && word != "continue")
      fail_at(statement.line, fmt::format("unexpected tag '{}'", word));
    if (!in_loop_) fail_at(statement.line, fmt::format("'{}' is outside a loop", word));
    statement.kind = word == "break" ? Statement::Kind::Break : Statement::Kind::Continue;
  }

  void if_tag(Statement& statement) {
    statement.kind = Statement::Kind::If;
    do {
      statement.expressions.push_back(in_.expression_list(false));
      add_body(statement, {"elif", "else", "endif"});
    } while (in_.accept("elif"));
    if (in_.accept("else")) add_body(statement, {"endif"});
    in_.expect("endif");
  }

  void for_tag(Statement& statement) {
    statement.kind = Statement::Kind::For;
    statement.expressions.push_back(in_.target());
    in_.expect("in");
    statement.expressions.push_back(in_.expression_list(false));
    if (in_.accept("if")) statement.expressions.push_back(in_.expression());
    if (in_.at("recursive")) fail_at(statement.line, "recursive loops are not supported");
    const bool outer = std::exchange(in_loop_, true);
    add_body(statement, {"else", "endfor"});
    in_loop_ = outer;
    if (in_.accept("else")) add_body(statement, {"endfor"});
    in_.expect("endfor");
  }

  Expression more_filters(Expression subject) {
    while (in_.accept("|")) subject = in_.filter(std::move(subject));
    return subject;
  }

  void set_tag(Statement& statement) {
    statement.expressions.push_back(in_.target());
    if (in_.accept("=")) {
      statement.kind = Statement::Kind::Set;
      statement.expressions.push_back(in_.expression_list());
    } else {
      statement.kind = Statement::Kind::SetBlock;
      statement.expressions.push_back(more_filters(in_.node(Expression::Kind::BlockText, {})));
      add_last_body(statement, "endset");
    }
  }

  void filter_tag(Statement& statement) {
    statement.kind = Statement::Kind::FilterBlock;
    statement.expressions.push_back(more_filters(in_.filter(in_.node(Expression::Kind::BlockText, {}))));
    add_last_body(statement, "endfilter");
  }

  void with_tag(Statement& statement) {
    statement.kind = Statement::Kind::With;
    while (in_.peek().kind != Token::Kind::BlockEnd) {
      if (!statement.expressions.empty()) in_.expect(",");
      statement.expressions.push_back(in_.target());
      in_.expect("=");
      statement.expressions.push_back(in_.expression());
    }
    add_last_body(statement, "endwith");
  }

  void call_tag(Statement& statement) {
    statement.kind = Statement::Kind::CallBlock;
    Statement caller{.line = statement.line, .name = Value::string("caller")};
    if (in_.at("(")) add_parameters(caller);
    statement.expressions.push_back(in_.expression());
    if (statement.expressions[0].kind != Expression::Kind::Call)
      fail_at(statement.line, "'call' needs a call of a macro");
    add_macro_body(caller, "endcall");
    statement.bodies.emplace_back().push_back(std::move(caller));
  }

  void add_parameters(Statement& macro) {
    in_.expect("(");
    while (!in_.accept(")")) {
      if (!macro.expressions.empty()) in_.expect(",");
      const Value name = in_.expect_name();
      Expression fallback = in_.accept("=")
                                ? in_.expression()
                                : in_.node(Expression::Kind::Constant, Value::undefined(name.bytes()));
      macro.expressions.push_back(in_.node(Expression::Kind::Keyword, name, std::move(fallback)));
    }
  }

  void add_macro_body(Statement& macro, std::string_view ender) {
    macro.kind = Statement::Kind::Macro;
    const size_t start = in_.position();
    const bool outer = std::exchange(in_loop_, false);
    add_last_body(macro, ender);
    in_loop_ = outer;
    macro.takes_varargs = in_.mentions("varargs", start);
    macro.takes_kwargs = in_.mentions("kwargs", start);
  }

  ExpressionParser in_;
  bool in_loop_ = false;
};

}  // namespace

Template::Template(std::string_view source) {
  if (source.size() > kMaxSourceBytes)
    fail("the chat template has {} bytes; the limit is {}", source.size(), kMaxSourceBytes);
  body_ = StatementParser(source).whole();
}

}  // namespace rondo::jinja
