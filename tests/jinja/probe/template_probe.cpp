// Renders a chat template for tests/oracles/test_templates.py. Standard input is a JSON object of strings:
// `template`, `tools` and `variables`, and `messages`, a list of [role, content, further keys].

#include <iostream>
#include <iterator>

#include "rondo/error.h"
#include "text/chat_template.h"
#include "text/jinja/json_reader.h"

int main() try {
  using rondo::jinja::Value;
  const Value request =
      rondo::jinja::read_json(std::string(std::istreambuf_iterator<char>(std::cin), {}), "request");
  const auto field = [&](std::string_view name) { return *request.find(Value::string(name)); };
  const auto text = [](const Value& value) { return std::string(value.bytes()); };

  std::vector<rondo::ChatMessage> messages;
  const Value list = field("messages");
  for (const Value& message : list.items())
    messages.push_back({text(message.items()[0]), text(message.items()[1]), text(message.items()[2])});
  const rondo::ChatOptions options{.add_generation_prompt = field("add_generation_prompt").truthy(),
                                   .bos_token = "<s>",
                                   .eos_token = "</s>",
                                   .tools_json = text(field("tools")),
                                   .variables_json = text(field("variables"))};
  for (const auto& piece : rondo::ChatTemplate(field("template").bytes()).render(messages, options))
    std::cout << piece.text;
  return 0;
} catch (const rondo::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
