#include "generate/language_model.h"

#include "base/fail.h"
#include "text/stop_strings.h"

namespace rondo {

LanguageModel::LanguageModel(const std::string& path, const LoadOptions& options)
    : LanguageModel(Checkpoint(path), options) {}

LanguageModel::LanguageModel(const Checkpoint& checkpoint, const LoadOptions& options)
    : LanguageModel(checkpoint, options, start_reading(checkpoint)) {}

// The tokenizer is built on another thread while the weights load.
LanguageModel::LanguageModel(const Checkpoint& checkpoint, const LoadOptions& options,
                             std::future<TextFiles> files)
    : engine_(checkpoint, options), files_(files.get()) {}

std::future<LanguageModel::TextFiles> LanguageModel::start_reading(const Checkpoint& checkpoint) {
  return std::async(std::launch::async, [&checkpoint] {
    return TextFiles{read_tokenizer(checkpoint), read_chat_template(checkpoint),
                     read_generation_defaults(checkpoint)};
  });
}

Completion LanguageModel::complete(std::string_view prompt, const TextRequest& request) {
  return generate(tokenizer().encode_prompt(prompt), request, {.continuation = true});
}

Completion LanguageModel::chat(std::span<const ChatMessage> messages, const TextRequest& request,
                               ChatOptions options) {
  if (!files_.chat_template) fail("the model has no chat template, so it can only continue raw text");
  if (!template_) template_.emplace(*files_.chat_template);
  if (const auto bos = tokenizer().bos()) options.bos_token = tokenizer().bytes(*bos);
  if (const auto eos = tokenizer().eos()) options.eos_token = tokenizer().bytes(*eos);
  return generate(tokenizer().encode_prompt(template_->render(messages, options)), request, {});
}

Completion LanguageModel::generate(std::vector<int32_t> prompt, const TextRequest& request,
                                   DetokenizerOptions decoding) {
  Detokenizer detokenizer(tokenizer(), decoding);
  StopStrings stops(request.stop);
  std::string text;
  const auto send = [&](const std::string& piece) {
    text += piece;
    if (request.on_text && !piece.empty()) request.on_text(piece);
  };

  TokenRequest tokens = {
      .sampling = request.sampling.over(default_sampling()),
      .max_tokens = request.max_tokens,
      .end_tokens = files_.defaults.end_tokens,
      .on_token =
          [&](int32_t token) {
            send(stops.push(detokenizer.push(token)));
            return !stops.stopped();
          },
      .cancelled = request.cancelled,
  };
  tokens.end_tokens.insert(tokens.end_tokens.end(), tokenizer().end_tokens().begin(),
                           tokenizer().end_tokens().end());

  Generation generation = engine_.generate(prompt, tokens);
  send(stops.push(detokenizer.finish()));
  send(stops.finish());
  if (stops.stopped()) generation.finish_reason = FinishReason::Stop;
  return {std::move(generation), std::move(text), std::move(prompt)};
}

}  // namespace rondo
