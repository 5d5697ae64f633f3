#include "text/jinja/interpreter.h"

#include <unordered_map>

#include "base/fail.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/lexer.h"
#include "text/jinja/limits.h"
#include "text/jinja/objects.h"
#include "text/jinja/printing.h"

namespace rondo::jinja {
namespace {

// The variables of the template, or of one turn of a loop, macro call or block. An `if` has none of its own.
struct Scope {
  std::shared_ptr<Scope> outer;
  // The names point into the template or the caller's variables.
  std::unordered_map<std::string_view, Value> variables;
};
using ScopePointer = std::shared_ptr<Scope>;

ScopePointer inside(ScopePointer outer) { return std::make_shared<Scope>(Scope{.outer = std::move(outer)}); }

Value look_up(std::string_view name, const Scope* scope) {
  for (; scope != nullptr; scope = scope->outer.get()) {
    charge(name.size() / kBytesPerStep);
    if (const auto found = scope->variables.find(name); found != scope->variables.end()) return found->second;
  }
  return Value::undefined(name);
}

enum class Flow : uint8_t { Next, Break, Continue };

class Interpreter {
 public:
  Interpreter() = default;
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter() {
    for (const auto& space : namespaces_) space->clear();
  }

  Text run(const Body& body, const Entries& variables) {
    const ScopePointer globals = inside(nullptr);
    globals->variables["range"] = make_function(make_range);
    globals->variables["dict"] = make_function(make_dict);
    globals->variables["namespace"] =
        make_function([this](const Arguments& arguments) { return make_namespace(arguments); });
    for (const auto& [name, value] : variables) globals->variables[name.bytes()] = value;
    Text out;
    try {
      const StepBudget budget;
      execute(body, globals, out);
    } catch (const Error& error) {
      fail_at(line_, error.what());
    }
    return out;
  }

 private:
  DepthGuard enter() {
    charge(1);
    if (depth_ >= kMaxRecursion) fail("recursion is deeper than the limit of {}", kMaxRecursion);
    return DepthGuard(depth_);
  }

  Value make_namespace(const Arguments& arguments) {
    const Value initial = make_dict(arguments);
    const auto space = namespaces_.emplace_back(std::make_shared<Namespace>());
    for (const auto& [name, value] : initial.entries()) space->set(name.bytes(), value);
    return Value(space);
  }

  Flow execute(const Body& body, const ScopePointer& scope, Text& out) {
    const DepthGuard guard = enter();
    for (const Statement& statement : body)
      if (const Flow flow = execute(statement, scope, out); flow != Flow::Next) return flow;
    return Flow::Next;
  }

  Flow execute(const Statement& statement, const ScopePointer& scope, Text& out) {
    using Kind = Statement::Kind;
    const auto& expressions = statement.expressions;
    line_ = statement.line;
    charge(1);
    switch (statement.kind) {
      case Kind::Output:
        print(evaluate(expressions[0], scope), out);
        break;
      case Kind::If:
        for (size_t i = 0; i < statement.bodies.size(); ++i)
          if (i == expressions.size() || evaluate(expressions[i], scope).truthy())
            return execute(statement.bodies[i], scope, out);
        break;
      case Kind::For:
        return execute_loop(statement, scope, out);
      case Kind::Set:
        assign(expressions[0], evaluate(expressions[1], scope), *scope);
        break;
      case Kind::SetBlock:
      case Kind::FilterBlock:
        return execute_text_block(statement, scope, out);
      case Kind::Macro:
        scope->variables[statement.name.bytes()] = make_macro(statement, scope);
        break;
      case Kind::CallBlock: {
        Arguments arguments = evaluate_arguments(expressions[0], scope);
        const Statement& caller = statement.bodies[0][0];
        arguments.keywords.emplace_back(caller.name, make_macro(caller, scope));
        print(call(evaluate(expressions[0].operands[0], scope), arguments), out);
        break;
      }
      case Kind::With: {
        const ScopePointer inner = inside(scope);
        for (size_t i = 0; i < expressions.size(); i += 2)
          assign(expressions[i], evaluate(expressions[i + 1], scope), *inner);
        return execute(statement.bodies[0], inner, out);
      }
      case Kind::Break:
        return Flow::Break;
      case Kind::Continue:
        return Flow::Continue;
    }
    return Flow::Next;
  }

  Flow execute_loop(const Statement& statement, const ScopePointer& scope, Text& out) {
    const auto scope_for = [&](const Value& item) {
      ScopePointer inner = inside(scope);
      assign(statement.expressions[0], item, *inner);
      return inner;
    };
    std::function<bool(const Value&)> accepts;
    if (statement.expressions.size() > 2)
      accepts = [&](const Value& item) {
        return evaluate(statement.expressions[2], scope_for(item)).truthy();
      };
    const auto loop =
        std::make_shared<Loop>(evaluate(statement.expressions[1], scope).iterate(), std::move(accepts));
    const Value loop_variable(loop);
    // Jinja2 runs `else` unless some turn reached the end of the body.
    bool completed_turn = false;
    while (const std::optional<Value> item = loop->next()) {
      const ScopePointer inner = scope_for(*item);
      inner->variables["loop"] = loop_variable;
      const Flow flow = execute(statement.bodies[0], inner, out);
      if (flow == Flow::Break) break;
      completed_turn |= flow == Flow::Next;
    }
    loop->finish();
    return completed_turn || statement.bodies.size() == 1 ? Flow::Next
                                                          : execute(statement.bodies[1], inside(scope), out);
  }

  Flow execute_text_block(const Statement& statement, const ScopePointer& scope, Text& out) {
    const ScopePointer inner = inside(scope);
    Text text;
    if (const Flow flow = execute(statement.bodies[0], inner, text); flow != Flow::Next) return flow;
    inner->variables[kBlockText] = Value(std::move(text));
    const Value result = evaluate(statement.expressions.back(), inner);
    if (statement.kind == Statement::Kind::SetBlock) {
      assign(statement.expressions[0], result, *scope);
    } else {
      print(result, out);
    }
    return Flow::Next;
  }

  static void assign(const Expression& target, const Value& value, Scope& scope) {
    if (target.kind == Expression::Kind::Variable) {
      charge_bytes(target.value.text().size());
      scope.variables[target.value.bytes()] = value;
    } else if (target.kind == Expression::Kind::Attribute) {
      const Value owner = look_up(target.operands[0].value.bytes(), &scope);
      auto* space = dynamic_cast<Namespace*>(owner.object());
      if (space == nullptr)
        fail("only a namespace's attributes can be set; got {}", owner.require_defined().type_name());
      space->set(target.value.bytes(), value);
    } else {
      const Value list = value.iterate();
      if (list.items().size() != target.operands.size())
        fail("cannot unpack {} values into {} names", list.items().size(), target.operands.size());
      for (size_t i = 0; i < target.operands.size(); ++i) assign(target.operands[i], list.items()[i], scope);
    }
  }

  // The scope holds the macro, so the macro must not hold the scope.
  Value make_macro(const Statement& macro, const ScopePointer& scope) {
    return make_function([this, &macro, home = std::weak_ptr(scope)](const Arguments& arguments) {
      if (home.expired())
        fail("the macro '{}' is called after the block that defined it ended", macro.name.bytes());
      const ScopePointer inner = inside(home.lock());
      bind_parameters(macro, arguments, inner);
      Text text;
      execute(macro.bodies[0], inner, text);
      return Value(std::move(text));
    });
  }

  void bind_parameters(const Statement& macro, const Arguments& arguments, const ScopePointer& scope) {
    const auto& parameters = macro.expressions;
    const Value keywords(arguments.keywords);
    auto& variables = scope->variables;
    if (const Value* caller = keywords.find(Value::string("caller"))) variables["caller"] = *caller;
    std::vector<const Expression*> defaulted;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const Value* named = keywords.find(parameters[i].value);
      const bool by_position = i < arguments.positional.size();
      if (by_position && named != nullptr) fail("argument '{}' is given twice", parameters[i].value.bytes());
      if (!by_position && named == nullptr) {
        defaulted.push_back(&parameters[i]);
      } else {
        variables[parameters[i].value.bytes()] = by_position ? arguments.positional[i] : *named;
      }
    }
    Entries other_keywords;
    for (const auto& entry : keywords.entries())
      if (!variables.contains(entry.first.bytes())) other_keywords.push_back(entry);
    if (!macro.takes_kwargs && !other_keywords.empty())
      fail("the macro '{}' has no parameter '{}'", macro.name.bytes(), other_keywords[0].first.bytes());
    if (!macro.takes_varargs && arguments.positional.size() > parameters.size())
      fail("the macro '{}' takes {} arguments, got {}", macro.name.bytes(), parameters.size(),
           arguments.positional.size());
    if (macro.takes_kwargs) variables.try_emplace("kwargs", std::move(other_keywords));
    if (macro.takes_varargs)
      variables.try_emplace("varargs", arguments.after(parameters.size()).positional, Value::Kind::Tuple);
    for (const Expression* parameter : defaulted)
      variables[parameter->value.bytes()] = evaluate(parameter->operands[0], scope);
  }

  static Value call(const Value& function, const Arguments& arguments) {
    if (function.require_defined().object() == nullptr) fail("{} is not callable", function.type_name());
    return function.object()->call(arguments);
  }

  // The operands after the first.
  Arguments evaluate_arguments(const Expression& expression, const ScopePointer& scope) {
    using Kind = Expression::Kind;
    Arguments arguments;
    for (const Expression& operand : std::span(expression.operands).subspan(1)) {
      const Value value = evaluate(operand, scope);
      if (operand.kind == Kind::Keyword) {
        arguments.keywords.emplace_back(operand.value, value);
      } else if (operand.kind == Kind::SpreadDict) {
        charge(2 * value.entries().size());
        arguments.keywords.insert(arguments.keywords.end(), value.entries().begin(), value.entries().end());
      } else if (operand.kind == Kind::Spread) {
        const Value list = value.iterate();
        charge(list.items().size());
        arguments.positional.insert(arguments.positional.end(), list.items().begin(), list.items().end());
      } else {
        arguments.positional.push_back(value);
      }
    }
    return arguments;
  }

  // Handles the expressions that evaluate their operands lazily or not at all.
  Value evaluate(const Expression& expression, const ScopePointer& scope) {
    using Kind = Expression::Kind;
    const DepthGuard guard = enter();
    const auto& operands = expression.operands;
    switch (expression.kind) {
      case Kind::Constant:
        return expression.value;
      case Kind::Variable:
        return look_up(expression.value.bytes(), scope.get());
      case Kind::BlockText:
        return look_up(kBlockText, scope.get());
      case Kind::Conditional:
        return evaluate(operands[evaluate(operands[0], scope).truthy() ? 1 : 2], scope);
      case Kind::And:
      case Kind::Or: {
        Value left = evaluate(operands[0], scope);
        return left.truthy() == (expression.kind == Kind::Or) ? left : evaluate(operands[1], scope);
      }
      case Kind::Comparison:
        return compare(expression, scope);
      case Kind::Call:
      case Kind::Filter:
      case Kind::Test:
        return invoke(expression, scope);
      default:
        break;
    }
    Values values;
    values.reserve(operands.size());
    for (const Expression& operand : operands) values.push_back(evaluate(operand, scope));
    line_ = expression.line;
    return combine(expression, std::move(values));
  }

  static Value combine(const Expression& expression, Values values) {
    using Kind = Expression::Kind;
    switch (expression.kind) {
      case Kind::List:
        return Value(std::move(values));
      case Kind::Tuple:
        return Value(std::move(values), Value::Kind::Tuple);
      case Kind::Dict: {
        Entries entries;
        for (size_t i = 0; i < values.size(); i += 2) entries.emplace_back(values[i], values[i + 1]);
        return Value(std::move(entries));
      }
      case Kind::Attribute:
        return get_attribute(values[0], expression.value);
      case Kind::Item:
        return get_item(values[0], values[1]);
      case Kind::Slice:
        return get_slice(values[0], values[1], values[2], values[3]);
      case Kind::Not:
        return Value::boolean(!values[0].truthy());
      case Kind::Binary:
        return apply(expression.op, values[0], values[1]);
      default:  // An argument or a compared term, which its parent interprets.
        return values[0];
    }
  }

  Value compare(const Expression& expression, const ScopePointer& scope) {
    Value left = evaluate(expression.operands[0], scope);
    for (const Expression& term : std::span(expression.operands).subspan(1)) {
      Value right = evaluate(term, scope);
      if (!apply(term.op, left, right).truthy()) return Value::boolean(false);
      left = std::move(right);
    }
    return Value::boolean(true);
  }

  Value invoke(const Expression& expression, const ScopePointer& scope) {
    const Value subject = evaluate(expression.operands[0], scope);
    const Arguments arguments = evaluate_arguments(expression, scope);
    line_ = expression.line;
    if (expression.kind == Expression::Kind::Call) return call(subject, arguments);
    const std::string_view name = expression.value.bytes();
    return (expression.kind == Expression::Kind::Filter ? filter_named(name) : test_named(name))(subject,
                                                                                                 arguments);
  }

  // A variable that no template can name.
  static constexpr std::string_view kBlockText = "block text";

  std::vector<std::shared_ptr<Namespace>> namespaces_;
  int line_ = 1;
  int depth_ = 0;
};

}  // namespace

Text render(const Template& parsed, const Entries& variables) {
  return Interpreter().run(parsed.body(), variables);
}

}  // namespace rondo::jinja
