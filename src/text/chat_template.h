#pragma once

#include <ctime>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/text_piece.h"

namespace rondo {

namespace jinja {
class Template;
}

struct ChatMessage {
  std::string role;
  std::string content;
  // A JSON object of further keys, such as `tool_calls`, or empty. Its keys replace the two above.
  std::string extra_json;
};

struct ChatOptions {
  // Ends the text with the opening of the assistant's turn.
  bool add_generation_prompt = true;
  // The spellings of the tokenizer's special tokens. An empty one is undefined in the template.
  std::string bos_token;
  std::string eos_token;
  // A JSON array of tool definitions, or empty.
  std::string tools_json;
  // A JSON object of further variables, such as {"enable_thinking": false}, or empty.
  std::string variables_json;
  // What `strftime_now` formats; the present by default.
  std::optional<std::time_t> now;
};

// A model's chat template, rendered as `transformers` renders it. Cheap to copy; safe to share between
// threads.
class ChatTemplate {
 public:
  // Throws Error, with the line, if `source` is malformed.
  explicit ChatTemplate(std::string_view source);

  // The prompt for a conversation. The template's own text, the special tokens and the standard roles are
  // trusted; no other string from a message, a tool or a variable is, however the template reworks it.
  // Neighbouring pieces differ in trust, and none is empty. Throws Error if the template refuses the
  // conversation or passes a limit of text/jinja/limits.h.
  std::vector<TextPiece> render(std::span<const ChatMessage> messages, const ChatOptions& options = {}) const;

 private:
  std::shared_ptr<const jinja::Template> template_;
};

}  // namespace rondo
