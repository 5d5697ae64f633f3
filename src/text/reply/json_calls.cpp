// Calls that are a JSON object of a name and arguments: Hermes's, Granite 3's and Llama 3's.
#include <fmt/core.h>

#include "text/encodings.h"
#include "text/grammar/gbnf.h"
#include "text/reply/call_form.h"
#include "text/reply/literal.h"
#include "text/reply/parameters.h"

namespace rondo::reply {
namespace {

struct JsonFrame {
  std::string_view opener, closer;
  bool is_list = false;
  bool may_be_bare = false;
};

constexpr JsonFrame kHermesFrame = {.opener = "<tool_call>", .closer = "</tool_call>"};
constexpr JsonFrame kGraniteFrame = {.opener = "<|tool_call|>", .closer = "]", .is_list = true};
constexpr JsonFrame kLlamaFrame = {.opener = "<|python_tag|>", .may_be_bare = true};

class JsonCallReader : public CallReader {
 public:
  JsonCallReader(const JsonFrame& frame, CallForm::Tools tools) : frame_(frame), tools_(tools) {}

 private:
  Progress read_part(Scanner& in) override {
    Lookahead ahead = in.look();
    if (part_ == Part::Opener) {
      const bool opens = ahead.take(frame_.opener) || frame_.may_be_bare;
      return opens && (!frame_.is_list || ahead.take("[")) ? read_name(in, ahead) : ahead.failure();
    }
    if (part_ == Part::ValueEnd) return ahead.take("}") ? go_past(in, ahead, Part::Closer) : ahead.failure();
    return frame_.is_list && ahead.take(",") ? read_name(in, ahead) : close(in, ahead, frame_.closer);
  }

  Progress read_name(Scanner& in, Lookahead& ahead) {
    const auto key = [&](std::string_view quoted) { return ahead.take(quoted) && ahead.take(":"); };
    if (!ahead.take("{")) return ahead.failure();
    if (key(R"("type")") && !(ahead.take(R"("function")") && ahead.take(","))) return ahead.failure();
    const Tool* tool = key(R"("name")") && ahead.take("\"") ? take_tool(ahead, "\"", tools_) : nullptr;
    if (tool == nullptr || !ahead.take(",") || !(key(R"("arguments")") || key(R"("parameters")")) ||
        !ahead.sees("{")) {
      return ahead.failure();
    }
    in.emit(Kind::CallName, tool->name);
    return go_past(in, ahead, Part::Literal);
  }

  JsonFrame frame_;
  CallForm::Tools tools_;
};

template <const JsonFrame& frame>
std::unique_ptr<CallReader> json_call_reader(CallForm::Tools tools) {
  return std::make_unique<JsonCallReader>(frame, tools);
}

template <const JsonFrame& frame>
std::vector<std::string> frame_opener(CallForm::Tools /*tools*/) {
  return {std::string(frame.opener)};
}

// The rule `call`. `key` is GBNF for what names the arguments.
std::string json_call_rules(CallForm::Tools tools, std::string_view key) {
  std::string rules = fmt::format(
      R"(call ::= "{{" blank ("\"type\":" " "? "\"function\"," blank)? "\"name\":" " "? {} blank "}}")"
      "\n",
      any_tool(tools));
  SchemaBudget budget;
  for (size_t i = 0; i < tools.size(); ++i) {
    rules += fmt::format("tool{0} ::= {1} blank {2} \" \"? arguments{0}\n", i,
                         gbnf_text(json_quoted(tools[i].name) + ','), key);
    rules += Signature(tools[i]).object_rules(fmt::format("arguments{}", i), budget);
  }
  return rules;
}

constexpr std::string_view kArgumentsKey = R"("\"arguments\":")";

std::string hermes_rules(CallForm::Tools tools, bool parallel) {
  return fmt::format("calls ::= tagged {}\n", parallel ? "(blank tagged)*" : "") +
         "tagged ::= \"<tool_call>\" blank call blank \"</tool_call>\"\n" +
         json_call_rules(tools, kArgumentsKey);
}

std::string granite_rules(CallForm::Tools tools, bool parallel) {
  return fmt::format("calls ::= \"<|tool_call|>\" blank \"[\" blank call {} blank \"]\"\n",
                     parallel ? R"(("," blank call)*)" : "") +
         json_call_rules(tools, kArgumentsKey);
}

// Its templates refuse a message with more than one call.
std::string llama_rules(CallForm::Tools tools, bool /*parallel*/) {
  return "calls ::= (\"<|python_tag|>\" blank)? call\n" + json_call_rules(tools, R"("\"parameters\":")");
}

// Llama's tag is optional, and then only a tool's name tells a call from other JSON.
std::vector<std::string> llama_openers(CallForm::Tools tools) {
  std::vector<std::string> openers = {std::string(kLlamaFrame.opener)};
  for (const Tool& tool : tools) {
    for (const char* start : {R"({"name": )", R"({"name":)", R"({"type": "function", "name": )"})
      openers.push_back(start + json_quoted(tool.name) + ',');
  }
  return openers;
}

std::string json_call(const PastCall& call) {
  return fmt::format(R"({{"name": {}, "arguments": {}}})", json_quoted(call.name), json_text(call.arguments));
}

std::string write_hermes(std::span<const PastCall> calls) {
  return joined(calls, "\n",
                [](const PastCall& call) { return "<tool_call>\n" + json_call(call) + "\n</tool_call>"; });
}

std::string write_granite(std::span<const PastCall> calls) {
  return "<|tool_call|>[" + joined(calls, ", ", json_call) + ']';
}

}  // namespace

const CallForm kHermesCalls = {{kHermesFrame.opener, kHermesFrame.closer},
                               frame_opener<kHermesFrame>,
                               hermes_rules,
                               json_call_reader<kHermesFrame>,
                               write_hermes};

const CallForm kGraniteCalls = {{kGraniteFrame.opener},
                                frame_opener<kGraniteFrame>,
                                granite_rules,
                                json_call_reader<kGraniteFrame>,
                                write_granite};

const CallForm kLlamaCalls = {
    {kLlamaFrame.opener}, llama_openers, llama_rules, json_call_reader<kLlamaFrame>};

}  // namespace rondo::reply
