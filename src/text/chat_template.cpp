#include "text/chat_template.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/json_reader.h"
#include "text/jinja/objects.h"
#include "text/jinja/printing.h"

namespace rondo {
namespace {

using jinja::Arguments;
using jinja::Entries;
using jinja::Value;

// Some templates spell control tokens with the role, as in `'<|' + role + '|>'`, so these must be trusted.
constexpr std::array<std::string_view, 7> kRoles = {"system", "developer", "user",   "assistant",
                                                    "tool",   "function",  "ipython"};

void append_json_object(Entries& entries, std::string_view json, std::string_view what) {
  if (json.empty()) return;
  const Value object = jinja::read_json(json, what);
  if (!object.is_dict()) fail("{}: expected a JSON object, got {}", what, object.type_name());
  entries.insert(entries.end(), object.entries().begin(), object.entries().end());
}

// Reasoning goes by three names. As in `transformers`, a template finds it under the first two.
Value with_reasoning_aliases(Value message) {
  for (const std::string_view name : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* reasoning = message.find(Value::string(name));
    if (reasoning == nullptr || reasoning->is_none()) continue;
    Entries entries = {{Value::string("thinking"), *reasoning}};
    entries.insert(entries.end(), message.entries().begin(), message.entries().end());
    entries.emplace_back(Value::string("reasoning_content"), *reasoning);
    return Value(std::move(entries));
  }
  return message;
}

Value message_value(const ChatMessage& message) {
  const bool known_role = std::find(kRoles.begin(), kRoles.end(), message.role) != kRoles.end();
  Entries entries = {{Value::string("role"), Value::string(message.role, known_role)},
                     {Value::string("content"), Value::string(message.content, false)}};
  append_json_object(entries, message.extra_json, "a message's fields");
  return with_reasoning_aliases(Value(std::move(entries)));
}

Value tools_value(std::string_view json) {
  if (json.empty()) return Value::none();
  Value tools = jinja::read_json(json, "tools");
  if (!tools.is_list()) fail("tools: expected a JSON array, got {}", tools.type_name());
  return tools;
}

Value raise_exception(const Arguments& arguments) {
  fail("{}", jinja::to_string(arguments.bind("message")[0]).bytes());
}

Value format_time(std::time_t time, const Arguments& arguments) {
  const auto [format] = arguments.bind("format");
  std::tm local{};
  localtime_r(&time, &local);
  std::array<char, 1024> text{};
  const size_t size = std::strftime(text.data(), text.size(), std::string(format.bytes()).c_str(), &local);
  if (size == 0 && format.truthy())
    fail("strftime_now: the result is longer than the limit of {} bytes", text.size());
  return Value::string({text.data(), size}, format.text().all_trusted());
}

}  // namespace

ChatTemplate::ChatTemplate(std::string_view source) : template_(std::make_shared<jinja::Template>(source)) {}

std::vector<TextPiece> ChatTemplate::render(std::span<const ChatMessage> messages,
                                            const ChatOptions& options) const {
  jinja::Values conversation;
  for (const ChatMessage& message : messages) conversation.push_back(message_value(message));
  const std::time_t now = options.now.value_or(std::time(nullptr));

  // A later definition replaces an earlier one.
  Entries variables;
  const auto define = [&](std::string_view name, Value value) {
    variables.emplace_back(Value::string(name), std::move(value));
  };
  define("raise_exception", jinja::make_function(raise_exception));
  define("strftime_now",
         jinja::make_function([now](const Arguments& arguments) { return format_time(now, arguments); }));
  define("documents", Value::none());
  append_json_object(variables, options.variables_json, "template variables");
  define("messages", Value(std::move(conversation)));
  define("tools", tools_value(options.tools_json));
  define("add_generation_prompt", Value::boolean(options.add_generation_prompt));
  if (!options.bos_token.empty()) define("bos_token", Value::string(options.bos_token));
  if (!options.eos_token.empty()) define("eos_token", Value::string(options.eos_token));
  return jinja::render(*template_, variables).pieces();
}

}  // namespace rondo
