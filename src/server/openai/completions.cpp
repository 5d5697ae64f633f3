// POST /v1/completions.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "server/openai/answer.h"
#include "server/openai/errors.h"
#include "server/openai/json_output.h"
#include "server/openai/limits.h"
#include "server/openai/routes.h"
#include "server/openai/unsupported.h"
#include "text/utf8.h"

namespace rondo::server::openai {
namespace {

constexpr int64_t kDefaultMaxTokens = 16;
constexpr AnswerShape kCompletionShape = {"cmpl-", "text_completion", "text_completion"};

// A part of a character is written as "bytes:\xe2\x80".
std::string legacy_token_json(std::string_view bytes) {
  if (utf8::is_valid(bytes)) return json_string(bytes);
  std::string spelled = "bytes:";
  for (const char byte : bytes) spelled += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  return json_string(spelled);
}

class CompletionWriter : public ChoiceWriter {
 public:
  // `echo` may be null.
  CompletionWriter(Tokenizer tokenizer, std::shared_ptr<const std::string> echo)
      : tokenizer_(std::move(tokenizer)), echo_(std::move(echo)) {}

  // The list starts after a prompt of so many characters.
  void list_logprobs_after(int64_t characters) { offset_ = characters; }
  // The list starts with the prompt, whose first token has no probability.
  void list_logprobs_from(int32_t first_token) {
    offset_ = 0;
    unlisted_echo_ = *echo_;
    list_token(first_token, "null", "null");
    pass_echoed(first_token);
  }

  void add(const ChoiceEvent& event) override {
    text_ += event.text;
    if (event.end) finish_reason_ = json_string(name(event.end->reason));
    if (!offset_) return;
    if (event.prompt_token) {
      add_logprobs(*event.prompt_token);
      pass_echoed(event.prompt_token->token);
    } else {
      *offset_ += utf8::count(std::exchange(unlisted_echo_, {}));
    }
    for (const DrawnToken& drawn : event.tokens) {
      add_logprobs(drawn);
      if (!tokenizer_.is_control(drawn.token)) *offset_ += utf8::count(tokenizer_.bytes(drawn.token));
    }
  }

  std::string take() override {
    if (!std::exchange(has_begun_, true) && echo_) text_.insert(0, *echo_);
    if (text_.empty() && lists_.tokens.empty() && finish_reason_.empty()) return {};
    const Lists lists = std::exchange(lists_, {});
    const std::string logprobs =
        offset_
            ? fmt::format(R"({{"tokens":[{}],"token_logprobs":[{}],"top_logprobs":[{}],"text_offset":[{}]}})",
                          lists.tokens, lists.logprobs, lists.top, lists.offsets)
            : "null";
    return fmt::format(R"("text":{},"logprobs":{},"finish_reason":{})", json_string(std::exchange(text_, {})),
                       logprobs, finish_reason_.empty() ? "null" : finish_reason_);
  }

 private:
  struct Lists {
    std::string tokens, logprobs, top, offsets;
  };

  void list_token(int32_t token, std::string_view logprob, std::string_view top) {
    append_item(lists_.tokens, legacy_token_json(tokenizer_.bytes(token)));
    append_item(lists_.logprobs, logprob);
    append_item(lists_.top, top);
    append_item(lists_.offsets, std::to_string(*offset_));
  }

  // The prompt's text lacks what the tokenizer added: BOS, and SentencePiece's first space.
  void pass_echoed(int32_t token) {
    std::string_view bytes = tokenizer_.bytes(token);
    if (!unlisted_echo_.starts_with(bytes) && bytes.starts_with(' ')) bytes.remove_prefix(1);
    if (!unlisted_echo_.starts_with(bytes)) return;
    unlisted_echo_.remove_prefix(bytes.size());
    *offset_ += utf8::count(bytes);
  }

  void add_logprobs(const DrawnToken& drawn) {
    std::vector<TokenChoice> likeliest = drawn.top;
    if (std::ranges::count(likeliest, drawn.token, &TokenChoice::token) == 0) likeliest.push_back(drawn);
    std::string members;
    for (const TokenChoice& choice : likeliest)
      append_item(members,
                  legacy_token_json(tokenizer_.bytes(choice.token)) + ':' + logprob_json(choice.logprob));
    list_token(drawn.token, logprob_json(drawn.logprob), '{' + members + '}');
  }

  Tokenizer tokenizer_;
  std::shared_ptr<const std::string> echo_;
  std::string_view unlisted_echo_;
  std::optional<int64_t> offset_;
  bool has_begun_ = false;
  std::string text_, finish_reason_;
  Lists lists_;
};

// The prompt that asks a model for code to go between two texts, in the spellings of Qwen and of StarCoder.
std::vector<int32_t> encode_gap(const Tokenizer& tokenizer, const Field& prompt, const Field& suffix) {
  for (const std::string_view bar : {"|", ""}) {
    const auto marker = [&](std::string_view part) { return fmt::format("<{0}fim_{1}{0}>", bar, part); };
    if (!tokenizer.find(marker("prefix")) || !tokenizer.find(marker("suffix")) ||
        !tokenizer.find(marker("middle")))
      continue;
    return tokenizer.encode_prompt(std::to_array<TextPiece>({{marker("prefix"), true},
                                                             {std::string(prompt.string()), false},
                                                             {marker("suffix"), true},
                                                             {std::string(suffix.string()), false},
                                                             {marker("middle"), true}}));
  }
  suffix.refuse("needs a model with tokens for filling in the middle, and this one has none",
                "unsupported_parameter");
}

std::vector<int32_t> encode_raw_prompt(const ServedModel& model, const Field& prompt,
                                       const std::optional<Field>& suffix) {
  const Tokenizer& tokenizer = model.text().tokenizer;
  if (suffix && !suffix->string().empty()) return encode_gap(tokenizer, prompt, *suffix);
  std::vector<int32_t> tokens = !prompt.is_string() ? prompt.tokens(model.text().vocabulary)
                                : model.kind() == ModelKind::Decoder
                                    ? tokenizer.encode_prompt(prompt.string())
                                    : tokenizer.frame(tokenizer.encode(prompt.string())).tokens;
  if (tokens.empty() && prompt.is_string()) {
    // No text is the start of a new document.
    if (const auto start = tokenizer.bos() ? tokenizer.bos() : tokenizer.eos()) tokens.push_back(*start);
  }
  if (tokens.empty()) prompt.refuse("is empty");
  return tokens;
}

}  // namespace

Response completions(Service& service, const Request& request, Fields& parameters) {
  const ServedModel& model = take_model(parameters, service.catalog, {"completion", "chat"});
  const ModelText& text = model.text();
  const Field prompt = parameters.take("prompt").value_or(Field::parse(R"("")", "prompt"));
  const std::vector<Field> inputs = texts_or_tokens(prompt, kMaxChoices);
  const std::optional<Field> suffix = parameters.take("suffix");
  GenerationOptions options = take_generation_options(parameters, model, kDefaultMaxTokens);
  if (inputs.size() * options.n > kMaxChoices) {
    prompt.refuse(fmt::format("has {} items and `n` is {}, but the limit on their product is {}",
                              inputs.size(), options.n, kMaxChoices));
  }
  const bool echo = parameters.flag("echo");
  if (const auto field = parameters.take("logprobs"); field && field->json() != "false") {
    if (model.kind() != ModelKind::Decoder)
      field->refuse("is not supported by an encoder-decoder such as T5", "unsupported_parameter");
    options.top_logprobs = field->integer(0, SequenceRequest::kMaxTopLogprobs);
  }
  if (const auto field = parameters.take("best_of")) {
    const auto best_of = static_cast<size_t>(field->integer(1, INT32_MAX));
    if (best_of < options.n)
      field->refuse(fmt::format("is {}, but cannot be below `n`, which is {}", best_of, options.n));
    if (best_of > options.n) field->refuse("is supported only if it equals `n`", "unsupported_value");
  }
  refuse_unsupported(parameters);

  Prompts prompts = {.parameter = "prompt",
                     .is_continued = model.kind() == ModelKind::Decoder,
                     .is_scored = echo && options.top_logprobs,
                     .constraint_parameter = options.gbnf_parameter};
  if (!options.gbnf.empty())
    prompts.constraint =
        blaming(options.gbnf_parameter, [&] { return text.grammars->constrain(options.gbnf); });
  ChoiceWriters writers;
  auto turn = service.turn_to_tokenize(request);
  for (const Field& input : inputs) {
    prompts.tokens.push_back(blaming(input.name(), [&] { return encode_raw_prompt(model, input, suffix); }));
    std::shared_ptr<const std::string> shown;
    if (echo || options.top_logprobs) {
      shown = std::make_shared<std::string>(input.is_string() ? std::string(input.string())
                                                              : text.tokenizer.decode(prompts.tokens.back()));
    }
    const int64_t characters = shown ? utf8::count(*shown) : 0;
    for (size_t i = 0; i < options.n; ++i) {
      auto writer = std::make_unique<CompletionWriter>(text.tokenizer, echo ? shown : nullptr);
      if (prompts.is_scored) {
        writer->list_logprobs_from(prompts.tokens.back()[0]);
      } else if (options.top_logprobs) {
        writer->list_logprobs_after(characters);
      }
      writers.push_back(std::move(writer));
    }
  }
  turn = {};
  return answer(service, request, model, prompts, options, kCompletionShape, std::move(writers));
}

}  // namespace rondo::server::openai
