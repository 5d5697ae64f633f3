// Qwen3.5's calls, in which a string has no quotes, so that only the schema tells 42 from "42":
// <tool_call>\n<function=forecast>\n<parameter=town>\nOslo\n</parameter>\n</function>\n</tool_call>
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/strings.h"
#include "text/encodings.h"
#include "text/grammar/gbnf.h"
#include "text/jinja/printing.h"
#include "text/reply/call_form.h"
#include "text/reply/literal.h"
#include "text/reply/parameters.h"

namespace rondo::reply {
namespace {

constexpr std::string_view kXmlOpener = "<tool_call>", kXmlCloser = "</tool_call>";
constexpr std::string_view kParameterCloser = "</parameter>";

// A value is either JSON, which a grammar can bind, or bare text. A strict tool keeps bare text for values
// that it can list, and for those that may be any string.
bool is_bare(const Parameter& parameter, bool strict) {
  if (!parameter.some_strings && !parameter.others) return true;
  return !strict && (parameter.any_string || parameter.some_strings);
}

bool is_always_string(const Parameter& parameter) {
  return !parameter.others && std::ranges::all_of(parameter.constants, &jinja::Value::is_string);
}

// Bare text that reads as another value that the schema allows is that value.
std::string bare_to_json(const Parameter& parameter, std::string_view text) {
  Scanner in;
  in.append(trim(text));
  in.end();
  if (LiteralReader().read(in) == Progress::Done && in.rest().empty()) {
    std::string json = in.take_pieces()[0].text;
    const auto is_it = [&](const jinja::Value& constant) { return json_text(constant) == json; };
    if (json[0] != '"' && (parameter.others || std::ranges::any_of(parameter.constants, is_it))) return json;
  }
  return json_quoted(text);
}

class XmlCallReader : public CallReader {
 public:
  explicit XmlCallReader(CallForm::Tools tools) : tools_(tools) {}

 private:
  Progress read_part(Scanner& in) override {
    Lookahead ahead = in.look();
    switch (part_) {
      case Part::Opener:
        return read_name(in, ahead);
      case Part::BareText:
        return read_bare(in);
      case Part::ValueEnd:
        return ahead.take(kParameterCloser) ? go_past(in, ahead, Part::NextArgument) : ahead.failure();
      case Part::Closer:
        return close(in, ahead, kXmlCloser);
      default:
        return read_key(in, ahead);
    }
  }

  Progress read_name(Scanner& in, Lookahead& ahead) {
    tool_ = ahead.take(kXmlOpener) && ahead.take("<function=") ? take_tool(ahead, ">", tools_) : nullptr;
    if (tool_ == nullptr) return ahead.failure();
    signatures_.try_emplace(tool_, *tool_);
    in.emit(Kind::CallName, tool_->name);
    in.emit(Kind::Arguments, "{");
    return go_past(in, ahead, Part::FirstArgument);
  }

  Progress read_key(Scanner& in, Lookahead& ahead) {
    if (ahead.take("</function>")) {
      in.emit(Kind::Arguments, "}");
      return go_past(in, ahead, Part::Closer);
    }
    const std::optional<std::string_view> key =
        ahead.take("<parameter=") ? ahead.take_through(">") : std::nullopt;
    ahead.take_here("\n");
    if (!key || ahead.starved() || !is_parameter_name(*key)) return ahead.failure();
    parameter_ = &find_parameter(*key);
    in.emit(Kind::Arguments,
            fmt::format("{}{}: ", part_ == Part::NextArgument ? ", " : "", json_quoted(*key)));
    if (parameter_ != &unlisted_ && !is_bare(*parameter_, tool_->strict))
      return go_past(in, ahead, Part::Literal);
    streams_ = is_always_string(*parameter_);
    if (streams_) in.emit(Kind::Arguments, "\"");
    return go_past(in, ahead, Part::BareText);
  }

  const Parameter& find_parameter(std::string_view key) const {
    const std::optional<std::vector<Parameter>>& parameters = signatures_.at(tool_).parameters();
    if (!parameters) return unlisted_;
    const auto found = std::ranges::find(*parameters, key, &Parameter::name);
    return found == parameters->end() ? unlisted_ : *found;
  }

  Progress read_bare(Scanner& in) {
    const Scanner::Stretch stretch = in.take_until(closers_, false);
    if (streams_) {
      in.emit(Kind::Arguments, json_escaped(stretch.text));
    } else {
      text_ += stretch.text;
    }
    if (stretch.marker == nullptr) {
      if (!in.ended()) return Progress::Waiting;
      if (!streams_) in.emit(Kind::Arguments, '"' + json_escaped(text_));
      return Progress::Malformed;
    }
    in.emit(Kind::Arguments, streams_ ? "\"" : bare_to_json(*parameter_, text_));
    text_.clear();
    part_ = Part::ValueEnd;
    return Progress::Done;
  }

  CallForm::Tools tools_;
  const std::vector<std::string> closers_ = {fmt::format("\n{}", kParameterCloser),
                                             std::string(kParameterCloser)};
  const Parameter unlisted_ = {.any_string = true, .others = true};
  std::map<const Tool*, Signature> signatures_;

  const Tool* tool_ = nullptr;
  const Parameter* parameter_ = nullptr;
  bool streams_ = false;
  std::string text_;  // Bare text that is not streamed.
};

// From after a parameter's opening line to the end of its closing tag.
std::string xml_value_rules(const Signature& signature, const Parameter& parameter, bool strict,
                            const std::string& rule, SchemaBudget& budget) {
  if (!is_bare(parameter, strict)) {
    return fmt::format("{0} ::= value-{0} \"\\n</parameter>\"\n", rule) +
           signature.value_rules(parameter, "value-" + rule, budget);
  }
  if (parameter.any_string || parameter.some_strings || parameter.constants.empty())
    return rule + " ::= bare\n";
  // The template writes True and None, as Python does.
  const auto spellings = [](const jinja::Value& constant) {
    const std::string python = gbnf_text(jinja::to_string(constant).bytes());
    if (constant.is_string()) return python;
    const std::string json = gbnf_text(json_text(constant));
    return constant.is_none() || constant.kind() == jinja::Value::Kind::Bool ? python + " | " + json : json;
  };
  return fmt::format("{} ::= ({}) \"\\n</parameter>\"\n", rule,
                     joined(parameter.constants, " | ", spellings));
}

std::string xml_tool_rules(const Tool& tool, size_t number, SchemaBudget& budget) {
  const Signature signature(tool);
  signature.require_parameters();
  std::string head = fmt::format("tool{} ::= {}", number, gbnf_text(tool.name + ">\n"));
  if (!signature.parameters()) return head + " any-argument*\n";
  std::string rules;
  int count = 0;
  for (const Parameter& parameter : *signature.parameters()) {
    const std::string rule = fmt::format("argument{}-{}", number, count++);
    head += fmt::format(" ({} {} \"\\n\"){}", gbnf_text("<parameter=" + parameter.name + ">\n"), rule,
                        parameter.required ? "" : "?");
    rules += xml_value_rules(signature, parameter, tool.strict, rule, budget);
  }
  return head + '\n' + rules;
}

std::string xml_rules(CallForm::Tools tools, bool parallel) {
  std::string rules =
      fmt::format(R"(calls ::= call {}
call ::= "<tool_call>" blank "<function=" {} "</function>" blank "</tool_call>"
any-argument ::= "<parameter=" [a-zA-Z0-9_.\x2D]{{1,64}} ">\n" bare "\n"
bare ::= {}
)",
                  parallel ? "(blank call)*" : "", any_tool(tools), text_through(kParameterCloser));
  SchemaBudget budget;
  for (size_t i = 0; i < tools.size(); ++i) rules += xml_tool_rules(tools[i], i, budget);
  return rules;
}

}  // namespace

const CallForm kXmlCalls = {{kXmlOpener, kXmlCloser},
                            [](CallForm::Tools) { return std::vector{std::string(kXmlOpener)}; },
                            xml_rules,
                            [](CallForm::Tools tools) -> std::unique_ptr<CallReader> {
                              return std::make_unique<XmlCallReader>(tools);
                            }};

}  // namespace rondo::reply
