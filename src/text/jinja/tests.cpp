// Jinja's tests: what follows `is`.

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace rondo::jinja {
namespace {

template <Value::Kind... kinds>
Value is_kind(const Value& self, const Arguments& /*arguments*/) {
  return Value::boolean(((self.kind() == kinds) || ...));
}

template <bool wanted>
Value is_constant(const Value& self, const Arguments& /*arguments*/) {
  return Value::boolean(self.kind() == Value::Kind::Bool && self.truthy() == wanted);
}

template <Operator op>
Value compares(const Value& self, const Arguments& arguments) {
  return apply(op, self, arguments.bind("other")[0]);
}

Value leaves_remainder(const Value& self, const Value& divisor, int64_t remainder) {
  return Value::boolean(equal(apply(Operator::Modulo, self, divisor), Value::integer(remainder)));
}

Value has_case(const Value& self, std::string_view method) {
  const Value string = to_string(self);
  return find_method(string, method)(string, {});
}

Value is_callable(const Value& self, const Arguments& /*arguments*/) {
  return Value::boolean(self.is_undefined() || (self.object() != nullptr && self.object()->callable()));
}

Value is_same(const Value& self, const Arguments& arguments) {
  const auto [other] = arguments.bind("other");
  if (self.kind() != other.kind() || self.is_undefined()) return Value::boolean(false);
  if (self.is_list()) return Value::boolean(&self.items() == &other.items());
  return Value::boolean(self.is_dict() ? &self.entries() == &other.entries() : equal(self, other));
}

// Jinja's undefined value behaves as an empty container, so it is iterable and a sequence.
constexpr NamedBuiltin kTests[] = {
    {"defined", [](const Value& self, const Arguments&) { return Value::boolean(!self.is_undefined()); }},
    {"undefined", is_kind<Value::Kind::Undefined>},
    {"none", is_kind<Value::Kind::None>},
    {"string", is_kind<Value::Kind::String, Value::Kind::Markup>},
    {"mapping", is_kind<Value::Kind::Dict>},
    {"iterable", is_kind<Value::Kind::Undefined, Value::Kind::String, Value::Kind::Markup, Value::Kind::List,
                         Value::Kind::Tuple, Value::Kind::Dict, Value::Kind::Generator>},
    {"sequence", is_kind<Value::Kind::Undefined, Value::Kind::String, Value::Kind::Markup, Value::Kind::List,
                         Value::Kind::Tuple, Value::Kind::Dict>},
    {"boolean", is_kind<Value::Kind::Bool>},
    {"integer", is_kind<Value::Kind::Int>},
    {"float", is_kind<Value::Kind::Float>},
    {"number", is_kind<Value::Kind::Bool, Value::Kind::Int, Value::Kind::Float>},
    {"escaped", is_kind<Value::Kind::Markup>},
    {"callable", is_callable},
    {"true", is_constant<true>},
    {"false", is_constant<false>},
    {"sameas", is_same},
    {"even",
     [](const Value& self, const Arguments&) { return leaves_remainder(self, Value::integer(2), 0); }},
    {"odd", [](const Value& self, const Arguments&) { return leaves_remainder(self, Value::integer(2), 1); }},
    {"divisibleby",
     [](const Value& self, const Arguments& arguments) {
       return leaves_remainder(self, arguments.bind("num")[0], 0);
     }},
    {"lower", [](const Value& self, const Arguments&) { return has_case(self, "islower"); }},
    {"upper", [](const Value& self, const Arguments&) { return has_case(self, "isupper"); }},
    {"in", compares<Operator::In>},
    {"==", compares<Operator::Equal>},
    {"eq", compares<Operator::Equal>},
    {"equalto", compares<Operator::Equal>},
    {"!=", compares<Operator::NotEqual>},
    {"ne", compares<Operator::NotEqual>},
    {"<", compares<Operator::Less>},
    {"lt", compares<Operator::Less>},
    {"lessthan", compares<Operator::Less>},
    {"<=", compares<Operator::LessEqual>},
    {"le", compares<Operator::LessEqual>},
    {">", compares<Operator::Greater>},
    {"gt", compares<Operator::Greater>},
    {"greaterthan", compares<Operator::Greater>},
    {">=", compares<Operator::GreaterEqual>},
    {"ge", compares<Operator::GreaterEqual>},
};

}  // namespace

Builtin test_named(std::string_view name) {
  if (const Builtin test = find_builtin(kTests, name)) return test;
  fail("there is no test named '{}'", name);
}

}  // namespace rondo::jinja
