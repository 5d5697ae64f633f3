#include "sphere/language/interpreter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "graph/origin.h"
#include "sphere/language/budget.h"
#include "sphere/language/operations.h"
#include "sphere/language/signature.h"

namespace rondo::sphere::language {

struct Closure {
  const Expression* expression;  // A Lambda or a Handle.
  Variables captured;
  int depth = 1;  // Of closures within closures.
};

namespace {

class Interpreter {
 public:
  Interpreter(const Script& script, Context& context) : script_(script), context_(context) {}

  Variables run_function(const Function& function, Variables variables, size_t inputs, size_t outputs) {
    Frame frame{.variables = std::move(variables), .inputs = inputs, .outputs = outputs};
    run(function.body, frame);
    return std::move(frame.variables);
  }

 private:
  using Kind = Expression::Kind;

  enum class Flow : uint8_t { Next, Break, Continue, Return };

  struct Frame {
    Variables variables;
    size_t inputs = 0;
    size_t outputs = 0;
    std::optional<int64_t> end;  // Within a subscript.
  };

  // Gives a place to an Error that has none.
  template <typename F>
  auto at(const Span& span, F action, std::string_view function = {}) {
    try {
      return action();
    } catch (const SourceError&) {
      throw;
    } catch (const Error& error) {
      fail_at(script_.source, span,
              fmt::format("{}{}{}", function, function.empty() ? "" : ": ", error.what()));
    }
  }

  Flow run(const Block& block, Frame& frame) {
    const Deeper deeper(depth_);
    for (const Statement& statement : block) {
      const graph::FromLine origin(statement.span.line);
      const Flow flow = at(statement.span, [&] { return run(statement, frame); });
      if (flow != Flow::Next) return flow;
    }
    return Flow::Next;
  }

  Flow run(const Statement& statement, Frame& frame) {
    Budget::count_evaluation();
    switch (statement.kind) {
      case Statement::Kind::Assign:
        run_assignment(statement, frame);
        return Flow::Next;
      case Statement::Kind::If:
      case Statement::Kind::Switch: {
        const size_t branch = chosen_branch(statement, frame);
        return branch < statement.blocks.size() ? run(statement.blocks[branch], frame) : Flow::Next;
      }
      case Statement::Kind::For:
      case Statement::Kind::While:
        return run_loop(statement, frame);
      case Statement::Kind::Break:
        return Flow::Break;
      case Statement::Kind::Continue:
        return Flow::Continue;
      case Statement::Kind::Return:
        break;
    }
    return Flow::Return;
  }

  bool holds(const Expression& condition, Frame& frame) {
    const Value x = evaluate(condition, frame);
    return at(condition.span, [&] { return is_all_true(x); });
  }

  static bool is_all_true(const Value& x) {
    if (!x.is_constant()) {
      fail(
          "a condition must be constant, but this changes while the model runs. Multiply by it instead, as "
          "in (u > 0) .* x. If only a parameter changes it, declare that with %#constant");
    }
    Budget::count_elements(x.constant("a condition").size());
    for (int64_t i = 0; i < x.size(); ++i) {
      if (std::isnan(x[i])) fail("a condition must be true or false, but this is NaN");
      if (x[i] == 0) return false;
    }
    return x.size() > 0;
  }

  size_t chosen_branch(const Statement& statement, Frame& frame) {
    const bool is_if = statement.kind == Statement::Kind::If;
    const Value subject = is_if ? Value() : evaluate(statement.targets[0], frame);
    const auto matches = [&](const Expression& label) { return are_equal(subject, evaluate(label, frame)); };
    const auto is_chosen = [&](const Expression& value) {
      Budget::count_evaluation();
      return is_if ? holds(value, frame) : std::ranges::any_of(value.operands, matches);
    };
    return std::ranges::find_if(statement.values, is_chosen) - statement.values.begin();
  }

  Flow run_loop(const Statement& loop, Frame& frame) {
    const bool counted = loop.kind == Statement::Kind::For;
    const Value columns = counted ? array_of(loop.values[0], frame) : Value();
    for (int64_t i = 0; counted ? i < columns.columns() : holds(loop.values[0], frame); ++i) {
      Budget::count_evaluation();
      if (counted) frame.variables[loop.targets[0].name] = picked(columns, 1, {i});
      const Flow flow = run(loop.blocks[0], frame);
      if (flow == Flow::Break) break;
      if (flow == Flow::Return) return flow;
    }
    return Flow::Next;
  }

  void run_assignment(const Statement& statement, Frame& frame) {
    const Expression& right = statement.values[0];
    const List values = evaluate(right, statement.targets.size(), frame);
    for (size_t i = 0; i < statement.targets.size(); ++i) {
      const Expression& target = statement.targets[i];
      Budget::count_evaluation();
      if (target.kind == Kind::Name) frame.variables[target.name] = values[i];
      if (target.kind != Kind::Call) continue;
      const auto before = frame.variables.find(target.name);
      const Subscripts subscripts =
          subscripts_of(target, before == frame.variables.end() ? Value() : before->second, frame);
      Value& x = frame.variables[target.name];
      const bool erases = right.kind == Kind::Operator && right.name == "vertcat" && right.operands.empty();
      at(target.span, [&] {
        if (x.closure() || values[i].closure()) fail("an array cannot hold functions");
        erases ? erase(x, subscripts) : assign(x, subscripts, values[i]);
      });
    }
  }

  Subscripts subscripts_of(const Expression& call, const Value& x, Frame& frame) {
    const std::optional<int64_t> outer = frame.end;
    Subscripts subscripts;
    for (const Expression& operand : call.operands) {
      frame.end = call.operands.size() == 1 ? x.size() : x.size(subscripts.empty() ? 0 : 1);
      subscripts.push_back(operand.kind == Kind::Colon ? std::optional<Value>() : evaluate(operand, frame));
    }
    frame.end = outer;
    return subscripts;
  }

  Value array_of(const Expression& expression, Frame& frame) {
    Value x = evaluate(expression, frame);
    if (x.closure()) fail_at(script_.source, expression.span, "expected an array, but this is a function");
    return x;
  }

  Value evaluate(const Expression& expression, Frame& frame) {
    return std::move(evaluate(expression, 1, frame)[0]);
  }

  // At least `outputs` values.
  List evaluate(const Expression& expression, size_t outputs, Frame& frame) {
    const Deeper deeper(depth_);
    return at(expression.mark, [&] {
      Budget::count_evaluation();
      if (depth_ > 2 * kMostDepth)
        fail("with its calls, this is more than {} operations deep, which is the limit", 2 * kMostDepth);
      List values = values_of(expression, outputs, frame);
      if (values.size() < outputs) fail("expected {} values, but this gives {}", outputs, values.size());
      return values;
    });
  }

  List values_of(const Expression& expression, size_t outputs, Frame& frame) {
    switch (expression.kind) {
      case Kind::Number:
        return {expression.number};
      case Kind::Text:
        return {Value::of_text(expression.name)};
      case Kind::Name:
      case Kind::Call:
        return named(expression, outputs, frame);
      case Kind::Operator: {
        List operands;
        for (const Expression& operand : expression.operands) operands.push_back(array_of(operand, frame));
        const graph::FromLine origin(expression.mark.line);
        return find_builtin(expression.name)->run({operands, 1, context_});
      }
      case Kind::AndThen:
      case Kind::OrElse:
        return {short_circuit(expression, frame)};
      case Kind::End:
        if (!frame.end) fail("'end' is an index only within the subscripts of a variable");
        return {static_cast<double>(*frame.end)};
      case Kind::Lambda:
      case Kind::Handle:
        return {closure_of(expression, frame)};
      case Kind::Colon:
      case Kind::Ignored:
        break;
    }
    fail("':' alone is an index only within the subscripts of a variable");
  }

  Value short_circuit(const Expression& expression, Frame& frame) {
    const bool is_and = expression.kind == Kind::AndThen;
    const auto side = [&](size_t i) {
      Value x = array_of(expression.operands[i], frame);
      if (!x.is_scalar())
        fail("expected scalars, but found {}; '{}' takes arrays", x.size_text(), is_and ? '&' : '|');
      return x;
    };
    const Value left = side(0);
    if (left.is_constant() && is_all_true(left) != is_and) return Value::logical(!is_and);
    return elementwise(is_and ? "and" : "or", left, side(1));
  }

  static void capture(const Expression& expression, const Frame& frame, Closure& closure) {
    Budget::count_evaluation();
    const auto variable = frame.variables.find(expression.name);
    if ((expression.kind == Kind::Name || expression.kind == Kind::Call) &&
        variable != frame.variables.end()) {
      closure.captured.insert(*variable);
      if (const auto& inner = variable->second.closure())
        closure.depth = std::max(closure.depth, inner->depth + 1);
    }
    for (const Expression& operand : expression.operands) capture(operand, frame, closure);
  }

  static Value closure_of(const Expression& expression, const Frame& frame) {
    const auto closure = std::make_shared<Closure>(Closure{&expression});
    capture(expression, frame, *closure);
    if (closure->depth > kMostNesting)
      fail("functions lie more than {} deep within each other, which is the limit", kMostNesting);
    return Value(std::shared_ptr<const Closure>(closure));
  }

  List named(const Expression& expression, size_t outputs, Frame& frame) {
    const auto variable = frame.variables.find(expression.name);
    const bool is_variable = variable != frame.variables.end();
    if (is_variable && (expression.kind == Kind::Name || !variable->second.closure())) {
      const Value& x = variable->second;
      return {expression.kind == Kind::Name ? x : subscripted(x, subscripts_of(expression, x, frame))};
    }
    if (!is_variable && expression.kind == Kind::Name &&
        (expression.name == "nargin" || expression.name == "nargout"))
      return {static_cast<double>(expression.name == "nargin" ? frame.inputs : frame.outputs)};
    if (!is_variable) check_defined(expression.name);

    List arguments;
    for (const Expression& operand : expression.operands) arguments.push_back(evaluate(operand, frame));
    const graph::FromLine origin(expression.mark.line);
    const Deeper deeper(calls_);
    if (calls_ > kMostNesting) fail("calls are nested more than {} deep, which is the limit", kMostNesting);
    if (!is_variable) return call(expression.name, arguments, outputs, expression.mark);

    const Closure& closure = *variable->second.closure();
    const Expression& made = *closure.expression;
    if (made.kind == Kind::Handle) {
      check_defined(made.name);
      return call(made.name, arguments, outputs, expression.mark);
    }
    Frame inner{.variables = closure.captured, .inputs = arguments.size(), .outputs = outputs};
    Budget::count_elements(100 * std::ssize(closure.captured));
    bind(std::span(made.operands).first(made.operands.size() - 1), arguments, expression.name,
         inner.variables);
    return evaluate(made.operands.back(), outputs, inner);
  }

  void check_defined(const std::string& name) const {
    if (script_.functions.contains(name) || find_builtin(name) != nullptr) return;
    if (name == "i" || name == "j" || name == "complex" || name == "imag")
      fail("'{}' is no variable here, and complex values are not supported", name);
    const auto takes_it = [&](const auto& entry) {
      return std::ranges::count(entry.second.arguments, name, &Expression::name) > 0;
    };
    if (is_reserved(name) || std::ranges::any_of(script_.functions, takes_it))
      fail("'{}' has no value here; add it to this function's arguments", name);
    fail("expected a variable or a known function, but '{}' is neither", name);
  }

  static void bind(std::span<const Expression> names, const List& arguments, std::string_view function,
                   Variables& variables) {
    if (arguments.size() > names.size())
      fail("{}: expected at most {} arguments, but found {}", function, names.size(), arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i) variables[names[i].name] = arguments[i];
  }

  List call(const std::string& name, const List& arguments, size_t outputs, const Span& span) {
    const auto local = script_.functions.find(name);
    if (local == script_.functions.end())
      return at(
          span, [&] { return call_builtin(*find_builtin(name), arguments, outputs); }, name);

    const Function& function = local->second;
    if (outputs > function.outputs.size())
      fail("expected {} values, but '{}' returns {}", outputs, name, function.outputs.size());
    Variables variables;
    bind(function.arguments, arguments, name, variables);
    try {
      variables = run_function(function, std::move(variables), arguments.size(), outputs);
    } catch (const SourceError& error) {
      if (calls_ > 1) throw;  // Only the outermost call is named.
      throw SourceError(script_.source, error.line, error.column, error.length,
                        fmt::format("{} (in the call of '{}' on line {})", error.reason, name, span.line));
    }
    List results;
    for (size_t i = 0; i < outputs; ++i)
      results.push_back(output_of(script_, variables, function.outputs[i]));
    return results;
  }

  List call_builtin(const Builtin& builtin, const List& arguments, size_t outputs) {
    if (arguments.size() < builtin.fewest || arguments.size() > builtin.most) {
      const std::string_view bound = builtin.fewest == builtin.most      ? ""
                                     : arguments.size() < builtin.fewest ? "at least "
                                                                         : "at most ";
      const size_t count = arguments.size() < builtin.fewest ? builtin.fewest : builtin.most;
      fail("expected {}{} argument{}, but found {}", bound, count, count == 1 ? "" : "s", arguments.size());
    }
    if (std::ranges::count(arguments, Value::Type::Function, &Value::type) > 0)
      fail("expected arrays, but found a function");
    return builtin.run({arguments, outputs, context_});
  }

  const Script& script_;
  Context& context_;
  int depth_ = 0;
  int calls_ = 0;
};

}  // namespace

Variables interpret(const Script& script, const Function& function, Context& context) {
  return Interpreter(script, context)
      .run_function(function, context.inputs, function.arguments.size(), function.outputs.size());
}

const Value& output_of(const Script& script, const Variables& variables, const Expression& output) {
  const auto found = variables.find(output.name);
  if (found == variables.end())
    fail_at(script.source, output.span, fmt::format("the output '{}' is never given a value", output.name));
  return found->second;
}

}  // namespace rondo::sphere::language
