#include "generate/language_model.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "generate/perplexity.h"
#include "models/tiny/tiny_model.h"
#include "rondo/error.h"

namespace rondo {
namespace {

using test::Files;
using test::TinyModel;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr const char* kTemplate =
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor "
    "%}assistant: ";

// Makes the model write `text` in a loop after its last byte, whatever came before. No byte may repeat.
void recite(TinyModel& model, const std::vector<int32_t>& text) {
  for (auto& [name, weight] : model.tensors)
    std::ranges::fill(weight.values, name == "output_norm.weight" ? 1 : 0);
  for (size_t i = 0; i < text.size(); ++i) {
    model.tensors["token_embd.weight"].values[text[i] * TinyModel::kWidth + i] = 1;
    model.tensors["output.weight"].values[text[(i + 1) % text.size()] * TinyModel::kWidth + i] = 10;
  }
}

LanguageModel load(TinyModel& model, std::optional<int64_t> context = {}) {
  return LanguageModel(model.save(Files::Gguf), {.device = Device::open("cpu"), .context = context});
}

TEST(LanguageModel, StreamsWholeCharacters) {
  TinyModel files;
  recite(files, {0xE2, 0x82, 0xAC, '5', ' '});
  std::vector<std::string> pieces;
  const Completion answer = load(files).complete(
      " ", {.max_tokens = 7, .on_text = [&](std::string_view piece) { pieces.emplace_back(piece); }});
  EXPECT_THAT(pieces, ElementsAre("€", "5", " ", "\uFFFD"));
  EXPECT_EQ(answer.text, "€5 \uFFFD");
  EXPECT_EQ(answer.finish_reason, FinishReason::Length);
}

TEST(LanguageModel, StopStringsNeverLeakAndNeverLoseText) {
  TinyModel files;
  recite(files, {'a', 'b', 'c', 'd', ' '});
  LanguageModel model = load(files);
  const Completion stopped = model.complete(" ", {.stop = {"cd"}});
  EXPECT_EQ(stopped.text, "ab");
  EXPECT_THAT(stopped.tokens, ElementsAre('a', 'b', 'c', 'd'));
  EXPECT_EQ(stopped.finish_reason, FinishReason::Stop);

  const Completion unmatched = model.complete(" ", {.max_tokens = 8, .stop = {"bcx"}});
  EXPECT_EQ(unmatched.text, "abcd abc");
  EXPECT_EQ(unmatched.finish_reason, FinishReason::Length);
}

TEST(LanguageModel, AFollowingTurnReadsOnlyWhatIsNew) {
  TinyModel files;
  recite(files, {'o', 'k', TinyModel::kEos, ' '});
  files.metadata["tokenizer.chat_template"] = kTemplate;
  LanguageModel model = load(files);

  std::vector<ChatMessage> messages = {{"user", "</s>"}};
  const Completion first = model.chat(messages);
  EXPECT_EQ(first.text, "ok");
  EXPECT_EQ(first.finish_reason, FinishReason::Stop);
  EXPECT_EQ(std::ranges::count(first.prompt_tokens, TinyModel::kBos), 1);
  EXPECT_EQ(std::ranges::count(first.prompt_tokens, TinyModel::kEos), 1) << "what the user wrote stays text";

  messages.insert(messages.end(), {{"assistant", first.text}, {"user", "more"}});
  EXPECT_EQ(model.chat(messages).cached_tokens, first.prompt_tokens.size() + first.tokens.size());
}

TEST(LanguageModel, OnlyChatNeedsAWorkingTemplate) {
  TinyModel files;
  const std::vector<ChatMessage> messages = {{"user", "hello"}};
  EXPECT_THAT([&] { load(files).chat(messages); }, ThrowsMessage<Error>(HasSubstr("no chat template")));
  files.metadata["tokenizer.chat_template"] = "{% if %}";
  LanguageModel model = load(files);
  EXPECT_THROW(model.chat(messages), Error);
  EXPECT_THAT(model.complete("ab", {.max_tokens = 1}).prompt_tokens, ElementsAre('a', 'b'));
}

TEST(Perplexity, ScoresTheSecondHalfOfEachWholeChunk) {
  TinyModel files;
  std::ranges::fill(files.tensors["output.weight"].values, 0);
  LanguageModel model = load(files, 16);
  const Perplexity result = measure_perplexity(model, std::string(50, 'a'));
  EXPECT_EQ(result.chunks, 3);
  EXPECT_EQ(result.tokens, 3 * 7);
  EXPECT_NEAR(result.value, TinyModel::kVocabulary, 1e-3);
  EXPECT_THAT(
      [&] { measure_perplexity(model, "short"); },
      ThrowsMessage<Error>(HasSubstr("has 5 tokens, but perplexity needs at least one context of 16")));
}

auto settings(const Sampling& sampling) {
  return std::tuple(sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p,
                    sampling.repeat_penalty);
}

TEST(ModelFiles, SamplingDefaultsOfAFolder) {
  TinyModel files;
  files.config["eos_token_id"] = "3";
  const auto read = [&] { return read_generation_defaults(Checkpoint(files.save(Files::Folder))); };
  EXPECT_EQ(settings(read().sampling), settings({0.8, 40, 0.95, 0.05}));
  EXPECT_THAT(read().end_tokens, ElementsAre(3));

  std::string& file = files.other_files["generation_config.json"];
  file = R"({"eos_token_id": [5, 6, 9999]})";
  EXPECT_EQ(settings(read().sampling), settings({.temperature = 0}));
  EXPECT_THAT(read().end_tokens, ElementsAre(5, 6));
  file = R"({"do_sample": true, "temperature": 0.6})";
  EXPECT_EQ(settings(read().sampling), settings({.temperature = 0.6, .top_k = 50}));
  file = R"({"do_sample": true, "temperature": 0.6, "top_k": -1, "top_p": 0.9, "repetition_penalty": 1.1})";
  EXPECT_EQ(settings(read().sampling), settings({0.6, 0, 0.9, {}, 1.1}));
  file = R"({"top_p": 7})";
  EXPECT_THAT(read, ThrowsMessage<Error>(HasSubstr("generation_config.json: top-p is 7")));
}

TEST(ModelFiles, SamplingDefaultsOfAGgufFile) {
  TinyModel files;
  const auto read = [&] {
    return settings(read_generation_defaults(Checkpoint(files.save(Files::Gguf))).sampling);
  };
  EXPECT_EQ(read(), settings({0.8, 40, 0.95, 0.05}));
  files.metadata["general.sampling.temp"] = 0.5F;
  files.metadata["general.sampling.top_k"] = 20;
  EXPECT_EQ(read(), settings({.temperature = 0.5, .top_k = 20}));
}

TEST(ModelFiles, ARequestOverridesTheDefaults) {
  const Sampling greedy = {.temperature = 0, .repeat_penalty = 1.1};
  EXPECT_EQ(settings(Sampling{.temperature = 2}.over(greedy)),
            settings({.temperature = 2, .repeat_penalty = 1.1}));
  EXPECT_EQ(Sampling{.top_k = 5}.over(greedy).temperature, 1);
  EXPECT_EQ((Sampling{.temperature = 0, .top_k = 5}.over(greedy).temperature), 0);
}

TEST(ModelFiles, ChatTemplateOfAFolder) {
  TinyModel files;
  const auto read = [&] { return read_chat_template(Checkpoint(files.save(Files::Folder))); };
  EXPECT_EQ(read(), std::nullopt);
  std::string& config = files.other_files["tokenizer_config.json"];
  config = R"({"chat_template": "plain"})";
  EXPECT_EQ(read(), "plain");
  config =
      R"({"chat_template": [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "named"}]})";
  EXPECT_EQ(read(), "named");
  files.other_files["chat_template.jinja"] = "file";
  EXPECT_EQ(read(), "file");
}

}  // namespace
}  // namespace rondo
