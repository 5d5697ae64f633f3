// LFM2's calls: <|tool_call_start|>[forecast(town="Oslo", days=2), ...]<|tool_call_end|>
#include <fmt/core.h>

#include "base/strings.h"
#include "text/encodings.h"
#include "text/grammar/gbnf.h"
#include "text/jinja/printing.h"
#include "text/reply/call_form.h"
#include "text/reply/literal.h"
#include "text/reply/parameters.h"

namespace rondo::reply {
namespace {

constexpr std::string_view kPythonOpener = "<|tool_call_start|>", kPythonCloser = "<|tool_call_end|>";

class PythonCallReader : public CallReader {
 public:
  explicit PythonCallReader(CallForm::Tools tools) : tools_(tools) {}

 private:
  Progress read_part(Scanner& in) override {
    Lookahead ahead = in.look();
    if (part_ == Part::Opener)
      return ahead.take(kPythonOpener) && ahead.take("[") ? read_name(in, ahead) : ahead.failure();
    if (part_ != Part::Closer) return read_keyword(in, ahead);
    if (ahead.take(",")) return read_name(in, ahead);
    return ahead.take("]") ? close(in, ahead, kPythonCloser) : ahead.failure();
  }

  Progress read_name(Scanner& in, Lookahead& ahead) {
    const Tool* tool = take_tool(ahead, "(", tools_);
    if (tool == nullptr) return ahead.failure();
    in.emit(Kind::CallName, tool->name);
    in.emit(Kind::Arguments, "{");
    return go_past(in, ahead, Part::FirstArgument);
  }

  Progress read_keyword(Scanner& in, Lookahead& ahead) {
    if (ahead.take(")")) {
      in.emit(Kind::Arguments, "}");
      return go_past(in, ahead, Part::Closer);
    }
    const bool follows = part_ == Part::ValueEnd;
    if (follows && !ahead.take(",")) return ahead.failure();
    const std::optional<std::string_view> keyword = ahead.take_through("=");
    if (!keyword || !is_parameter_name(trim(*keyword))) return ahead.failure();
    in.emit(Kind::Arguments, fmt::format("{}{}: ", follows ? ", " : "", json_quoted(trim(*keyword))));
    return go_past(in, ahead, Part::Literal);
  }

  CallForm::Tools tools_;
};

std::string python_text(const jinja::Value& value) {
  return value.is_string() || value.is_dict() || value.is_list()
             ? json_text(value)
             : std::string(jinja::to_string(value).bytes());
}

// A value is JSON, or Python's spelling of a string or a constant.
std::string python_argument_rules(const Signature& signature, const Parameter& parameter,
                                  const std::string& rule, SchemaBudget& budget) {
  std::string spellings = parameter.any_string ? " | single-quoted" : "";
  for (const jinja::Value& constant : parameter.constants) {
    if (constant.is_none() || constant.kind() == jinja::Value::Kind::Bool) {
      spellings += " | " + gbnf_text(python_text(constant));
    } else if (constant.is_string() && constant.bytes().find('\'') == std::string_view::npos) {
      spellings += " | " + gbnf_text('\'' + json_escaped(constant.bytes()) + '\'');
    }
  }
  return fmt::format("{0} ::= {1} (value-{0}{2})\n", rule, gbnf_text(parameter.name + '='), spellings) +
         signature.value_rules(parameter, "value-" + rule, budget);
}

// Arguments come in the schema's order. `from` begins with any of them, and `after` with a comma.
std::string python_tool_rules(const Tool& tool, size_t number, SchemaBudget& budget) {
  const Signature signature(tool);
  signature.require_parameters();
  std::string rules = fmt::format("tool{0} ::= {1} from{0}-0 \")\"\n", number, gbnf_text(tool.name + '('));
  if (!signature.parameters())
    return rules + fmt::format("from{}-0 ::= (any-argument (comma any-argument)*)?\n", number);
  const std::vector<Parameter>& parameters = *signature.parameters();
  for (size_t i = 0; i < parameters.size(); ++i) {
    const std::string own = fmt::format("{}-{}", number, i), next = fmt::format("{}-{}", number, i + 1);
    const bool optional = !parameters[i].required;
    rules +=
        fmt::format("from{0} ::= argument{0} after{1}{2}\n", own, next, optional ? " | from" + next : "");
    rules += fmt::format("after{0} ::= (comma argument{0}){2} after{1}\n", own, next, optional ? "?" : "");
    rules += python_argument_rules(signature, parameters[i], "argument" + own, budget);
  }
  return rules + fmt::format("from{0}-{1} ::= \"\"\nafter{0}-{1} ::= \"\"\n", number, parameters.size());
}

std::string python_rules(CallForm::Tools tools, bool parallel) {
  std::string rules =
      fmt::format("calls ::= {} \"[\" call {} \"]\" {}\ncall ::= {}\n", gbnf_literal(kPythonOpener),
                  parallel ? "(comma call)*" : "", gbnf_literal(kPythonCloser), any_tool(tools));
  rules += R"(comma ::= "," " "?
single-quoted ::= "'" ([^'\\] | "\\" (['"\\bfnrt] | "u" [0-9a-cA-C] [0-9a-fA-F]{3}))* "'"
any-argument ::= [a-zA-Z_] [a-zA-Z0-9_]{0,63} "=" (any-value | single-quoted | "True" | "False" | "None")
)" + schema_to_gbnf("{}", "any-value") +
           '\n';
  SchemaBudget budget;
  for (size_t i = 0; i < tools.size(); ++i) rules += python_tool_rules(tools[i], i, budget);
  return rules;
}

std::string write_python(std::span<const PastCall> calls) {
  const auto argument = [](const std::pair<jinja::Value, jinja::Value>& entry) {
    return fmt::format("{}={}", entry.first.bytes(), python_text(entry.second));
  };
  const auto one = [&](const PastCall& call) {
    return fmt::format("{}({})", call.name,
                       call.arguments.is_dict() ? joined(call.arguments.entries(), ", ", argument)
                                                : python_text(call.arguments));
  };
  return fmt::format("{}[{}]{}", kPythonOpener, joined(calls, ", ", one), kPythonCloser);
}

}  // namespace

const CallForm kPythonCalls = {{kPythonOpener, kPythonCloser},
                               [](CallForm::Tools) { return std::vector{std::string(kPythonOpener)}; },
                               python_rules,
                               [](CallForm::Tools tools) -> std::unique_ptr<CallReader> {
                                 return std::make_unique<PythonCallReader>(tools);
                               },
                               write_python};

}  // namespace rondo::reply
