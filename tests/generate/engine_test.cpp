#include "generate/engine.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/arithmetic.h"
#include "generate/benchmark.h"
#include "models/tiny/tiny_model.h"
#include "plan/backend.h"
#include "rondo/error.h"
#include "support/renderers.h"

namespace rondo {
namespace {

using test::Files;
using test::TinyModel;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;
using Tokens = std::vector<int32_t>;

const Sampling kGreedy = {.temperature = 0};
const Sampling kRandom = {.temperature = 1.5, .top_k = 50, .top_p = 0.95, .repeat_penalty = 1.2, .seed = 7};
// A key or value that rounds to another f16 moves a log-probability by far less than this.
constexpr float kRounding = 0.02F;

// Never token 0, which tests may spoil.
Tokens prompt_of(int count) {
  Tokens tokens(count);
  for (int i = 0; i < count; ++i) tokens[i] = 1 + i * i % 251;
  return tokens;
}

Tokens joined(Tokens a, const Tokens& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

void expect_identical(const Generation& a, const Generation& b) {
  EXPECT_EQ(a.tokens, b.tokens);
  EXPECT_EQ(a.logprobs, b.logprobs);
}

Engine cpu_engine(const std::string& path, LoadOptions options = {}) {
  if (!options.device) options.device = Device::open("cpu");
  return Engine(Checkpoint(path), options);
}

class EveryDevice : public testing::TestWithParam<std::string> {
 protected:
  Engine load(const std::string& path) const {
    return Engine(Checkpoint(path), {.device = Device::open(GetParam())});
  }
  Engine load() { return load(model_.save(Files::Gguf)); }

  TinyModel model_;
};

INSTANTIATE_TEST_SUITE_P(Engine, EveryDevice, testing::ValuesIn(test::device_ids(true)),
                         test::name_of_device);

TEST_P(EveryDevice, ALayerDecodesInFiveDispatches) {
  // WebGPU's workgroups cannot hand data on, so a sixth merges the parts of attention.
  const int64_t per_layer = GetParam().starts_with("webgpu") ? 6 : 5;
  for (const std::string architecture : {"llama", "qwen2", "qwen3"}) {
    for (const Files files : {Files::Gguf, Files::Folder}) {
      const auto dispatches = [&](int layers) {
        TinyModel model(architecture, layers);
        return load(model.save(files, DType::Q8_0)).decode_program().dispatches();
      };
      const int64_t two_layers = dispatches(2);
      EXPECT_EQ(dispatches(3) - two_layers, per_layer) << architecture;
      // The embedding, RoPE's angles, the logits, the draw (two on a GPU) and the new state.
      EXPECT_LE(two_layers - 2 * per_layer, GetParam() == "cpu" ? 5 : 6) << architecture;
    }
  }
}

TEST_P(EveryDevice, DecodingAgreesWithReadingAPrompt) {
  Engine engine = load();
  const Tokens prompt = prompt_of(50);
  const Generation answer = engine.generate(prompt, {.sampling = kRandom, .max_tokens = 100});
  ASSERT_EQ(answer.tokens.size(), 100);
  EXPECT_THAT(answer.logprobs,
              Pointwise(FloatNear(kRounding), engine.score(joined(prompt, answer.tokens), 50)));
}

TEST_P(EveryDevice, GroupingTokensChangesNothing) {
  Engine engine = load();
  const Generation expected =
      engine.generate(prompt_of(9), {.sampling = kRandom, .max_tokens = 300, .group = 1});
  for (const int64_t group : {7, 1000}) {
    expect_identical(engine.generate(prompt_of(9), {.sampling = kRandom, .max_tokens = 300, .group = group}),
                     expected);
  }
}

TEST_P(EveryDevice, ACachedPrefixChangesNothing) {
  if (test::is_second_renderer(Device::open(GetParam()).info()))
    GTEST_SKIP() << "one software renderer is enough";
  Engine engine = load(model_.save(Files::Gguf, DType::Q8_0));
  const Tokens prompt = prompt_of(600);
  const TokenRequest request = {.sampling = kGreedy, .max_tokens = 8};
  const Generation cold = engine.generate(prompt, request);
  EXPECT_EQ(cold.cached_tokens, 0);
  for (const int cached : {600, 599, 513, 64, 1}) {
    engine.forget(cached);
    const Generation warm = engine.generate(prompt, request);
    EXPECT_EQ(warm.cached_tokens, std::min(cached, 599));
    expect_identical(warm, cold);
  }
}

TEST_P(EveryDevice, NaNLogitsFailOneRequest) {
  model_.tensors["token_embd.weight"].values[0] = NAN;
  Engine engine = load();
  const TokenRequest request = {.sampling = kGreedy, .max_tokens = 20};
  const Generation before = engine.generate(prompt_of(10), request);

  const Tokens spoiled = joined(joined(prompt_of(5), {0}), prompt_of(20));
  EXPECT_THAT([&] { engine.generate(spoiled, request); },
              ThrowsMessage<Error>(HasSubstr("position 25 are NaN")));
  expect_identical(engine.generate(prompt_of(10), request), before);
  EXPECT_THAT([&] { engine.score(spoiled, 1); }, ThrowsMessage<Error>(HasSubstr("are NaN")));
  expect_identical(engine.generate(prompt_of(10), request), before);
}

TEST_P(EveryDevice, NaNInsideAGroupFailsAfterTheGoodTokens) {
  const TokenRequest request = {.sampling = kGreedy, .max_tokens = 20, .group = 20};
  const Tokens good = load().generate(prompt_of(3), request).tokens;
  model_.tensors["token_embd.weight"].values[good[4] * TinyModel::kWidth] = NAN;
  Engine engine = load();
  Tokens streamed;
  TokenRequest streaming = request;
  streaming.on_token = [&](int32_t token) { return streamed.push_back(token), true; };
  EXPECT_THROW(engine.generate(prompt_of(3), streaming), Error);
  EXPECT_EQ(streamed, Tokens(good.begin(), std::ranges::find(good, good[4]) + 1));
}

TEST_P(EveryDevice, AnEndTokenStopsAGroupAndKeepsTheCacheRight) {
  Engine engine = load();
  const Tokens prompt = prompt_of(9);
  const Tokens whole = engine.generate(prompt, {.sampling = kRandom, .max_tokens = 30}).tokens;
  const Generation answer =
      engine.generate(prompt, {.sampling = kRandom, .end_tokens = {whole[10]}, .group = 64});
  EXPECT_EQ(answer.finish_reason, FinishReason::Stop);
  EXPECT_EQ(answer.tokens, Tokens(whole.begin(), std::ranges::find(whole, whole[10])));

  const Tokens next_turn = joined(joined(prompt, answer.tokens), prompt_of(5));
  const Generation warm = engine.generate(next_turn, {.sampling = kGreedy, .max_tokens = 1});
  EXPECT_EQ(warm.cached_tokens, next_turn.size() - 5);
  EXPECT_THAT(warm.logprobs, Pointwise(FloatNear(kRounding),
                                       engine.score(joined(next_turn, warm.tokens), std::ssize(next_turn))));
}

TEST_P(EveryDevice, NewSettingsAndDepthsCompileNothing) {
  Engine engine = load();
  engine.generate(prompt_of(30), {.sampling = kGreedy, .max_tokens = 2});
  const int64_t kernels = engine.device().backend().kernel_count();
  const int64_t memory = engine.device().memory_used();
  engine.generate(prompt_of(60), {.sampling = kRandom, .max_tokens = 200, .end_tokens = {3}});
  EXPECT_EQ(engine.device().backend().kernel_count(), kernels);
  EXPECT_EQ(engine.device().memory_used(), memory);
}

TEST(Engine, EveryKindOfFileGivesTheSameAnswer) {
  const TokenRequest request = {.sampling = kGreedy, .max_tokens = 20};
  for (const std::string architecture : {"llama", "qwen2", "qwen3"}) {
    TinyModel model(architecture);
    const auto answer = [&](const std::string& path) {
      return cpu_engine(path).generate(prompt_of(70), request);
    };
    const Generation gguf = answer(model.save(Files::Gguf));
    expect_identical(answer(model.save_split_gguf(3)), gguf);
    const Generation folder = answer(model.save(Files::Folder));
    EXPECT_EQ(folder.tokens, gguf.tokens);
    EXPECT_THAT(folder.logprobs, Pointwise(FloatNear(kRounding), gguf.logprobs));
  }
}

TEST(Engine, QuantizingWhileLoadingEqualsAQuantizedFile) {
  TinyModel model("llama", 1, 1024);
  const TokenRequest request = {.sampling = kGreedy, .max_tokens = 10};
  expect_identical(
      cpu_engine(model.save(Files::Gguf), {.quantize = DType::Q8_0}).generate(prompt_of(9), request),
      cpu_engine(model.save(Files::Gguf, DType::Q8_0)).generate(prompt_of(9), request));
}

TEST(Engine, SmallBuffersChangeNothing) {
  // The embedding and the output matrix each take several buffers, as do the whole cache and the scratch.
  constexpr int64_t kVocabulary = 10000;
  TinyModel model;
  model.metadata["llama.vocab_size"] = static_cast<int>(kVocabulary);
  for (const std::string name : {"token_embd.weight", "output.weight"}) {
    TinyModel::Weight& weight = model.tensors[name];
    weight.shape[0] = kVocabulary;
    while (std::ssize(weight.values) < numel(weight.shape))
      weight.values.push_back(
          0.3F * std::sin(1e-3F * static_cast<float>(weight.values.size() * weight.values.size() % 100003)));
  }
  const Tokens prompt = joined(prompt_of(500), {4000, 9999});
  const TokenRequest request = {.sampling = kGreedy, .max_tokens = 20};
  for (const DType type : {DType::F32, DType::Q8_0}) {
    const std::string path = model.save(Files::Gguf, type);
    Engine whole = cpu_engine(path, {.context = 4096});
    Engine split = cpu_engine(path, {.device = test::limited_cpu(256 * kKiB, kGiB), .context = 4096});
    expect_identical(split.generate(prompt, request), whole.generate(prompt, request));
    EXPECT_THAT(split.score(prompt, 400), Pointwise(FloatNear(1e-4F), whole.score(prompt, 400)));
  }
}

TEST(Engine, DrawsFollowTheModelsProbabilities) {
  constexpr int kDraws = 2000;
  TinyModel model;
  Engine engine = cpu_engine(model.save(Files::Gguf));
  std::map<int32_t, std::pair<int, double>> seen;  // A count and a probability.
  for (uint64_t seed = 0; seed < kDraws; ++seed) {
    const Generation answer = engine.generate(prompt_of(1), {.sampling = {.seed = seed}, .max_tokens = 1});
    auto& [count, probability] = seen[answer.tokens[0]];
    ++count;
    probability = std::exp(answer.logprobs[0]);
  }
  EXPECT_GT(seen.size(), 100);
  for (const auto& [token, result] : seen) {
    const double expected = kDraws * result.second;
    EXPECT_NEAR(result.first, expected, 4 * std::sqrt(expected) + 2) << "token " << token;
  }
}

TEST(Engine, EachSettingTakesEffect) {
  TinyModel model;
  Engine engine = cpu_engine(model.save(Files::Gguf));
  const auto draw = [&](Sampling sampling) { return engine.generate(prompt_of(5), {sampling, 40}).tokens; };
  const Tokens greedy = draw(kGreedy);
  EXPECT_EQ(draw({.top_k = 1}), greedy);
  EXPECT_EQ(draw({.top_p = 0}), greedy);
  EXPECT_EQ(draw({.min_p = 1}), greedy);
  EXPECT_EQ(draw({.temperature = 1e-30}), greedy);
  EXPECT_EQ(draw({.top_k = INT64_MAX, .seed = 1}), draw({.seed = 1}));
  EXPECT_NE(draw({.seed = 1}), draw({.seed = 2}));
  EXPECT_NE(draw({.seed = 1}), draw({.seed = (uint64_t{1} << 32) + 1}));
  EXPECT_NE(draw({}), draw({}));

  const Tokens unrepeated = joined(prompt_of(5), draw({.temperature = 0, .repeat_penalty = 1e6}));
  EXPECT_EQ(std::set(unrepeated.begin(), unrepeated.end()).size(), unrepeated.size());
  EXPECT_EQ(draw(kGreedy), greedy);
}

TEST(Engine, RefusesBadRequests) {
  TinyModel model;
  Engine engine = cpu_engine(model.save(Files::Gguf), {.context = 100});
  const std::tuple<Tokens, TokenRequest, std::string> cases[] = {
      {prompt_of(150),
       {},
       "the prompt has 150 tokens, which leaves no room for an answer in a context of 100"},
      {prompt_of(100), {}, "the prompt has 100 tokens"},
      {{}, {}, "the prompt is empty"},
      {{258}, {}, "token 258 is outside the model's vocabulary of 258"},
      {{1}, {.max_tokens = -1}, "the limit of tokens is -1"},
      {{1}, {.sampling = {.temperature = -1}}, "temperature is -1"},
      {{1}, {.sampling = {.temperature = NAN}}, "temperature is nan"},
      {{1}, {.sampling = {.top_k = -1}}, "top-k is -1"},
      {{1}, {.sampling = {.top_p = 1.5}}, "top-p is 1.5"},
      {{1}, {.sampling = {.min_p = 2}}, "min-p is 2"},
      {{1}, {.sampling = {.repeat_penalty = 0}}, "the repeat penalty is 0"},
  };
  for (const auto& test : cases) {
    EXPECT_THAT([&] { engine.generate(std::get<0>(test), std::get<1>(test)); },
                ThrowsMessage<Error>(HasSubstr(std::get<2>(test))));
  }
}

TEST(Engine, StopsAtTheLimitAndAtAFullContext) {
  TinyModel model;
  Engine engine = cpu_engine(model.save(Files::Gguf), {.context = 64});
  for (const auto& [limit, expected] :
       {std::pair<int64_t, size_t>(0, 0), {1, 1}, {14, 14}, {INT64_MAX, 14}}) {
    const Generation answer = engine.generate(prompt_of(50), {.max_tokens = limit});
    EXPECT_EQ(answer.tokens.size(), expected);
    EXPECT_EQ(answer.finish_reason, FinishReason::Length);
  }
}

TEST(Engine, ACancelledRequestLeavesTheCacheUsable) {
  TinyModel model;
  Engine engine = cpu_engine(model.save(Files::Gguf));
  const Tokens prompt = prompt_of(700);
  const TokenRequest request = {.sampling = kGreedy, .max_tokens = 30, .group = 4};
  const Generation expected = engine.generate(prompt, request);

  // The prompt takes two batches, then the first token comes alone.
  for (const auto& [checks, tokens] : {std::pair<int, size_t>(0, 0), {1, 0}, {2, 1}, {4, 9}}) {
    engine.forget();
    TokenRequest cancelling = request;
    cancelling.cancelled = [left = checks]() mutable { return left-- == 0; };
    const Generation answer = engine.generate(prompt, cancelling);
    EXPECT_EQ(answer.finish_reason, FinishReason::Cancelled);
    EXPECT_EQ(answer.tokens.size(), tokens);
    expect_identical(engine.generate(prompt, request), expected);
  }
}

TEST(Benchmark, ReportsBothTestsWithoutATokenizer) {
  TinyModel model;
  const Checkpoint checkpoint(model.save(Files::Folder));
  const LoadOptions load = {.device = Device::open("cpu")};
  const BenchmarkResult result =
      benchmark(checkpoint, load, {.prefill = 16, .decode = 10, .depth = 100, .repeats = 2, .profile = true});
  EXPECT_GT(result.prefill, 0);
  EXPECT_GT(result.decode, 0);
  EXPECT_EQ(result.context, 117);
  constexpr int64_t kCacheBytesPerToken = 2 * 2 * 32 * 2;
  constexpr int64_t kEmbeddingBytes = TinyModel::kVocabulary * TinyModel::kWidth * 4;
  EXPECT_EQ(result.memory.kv_cache, 128 * kCacheBytesPerToken);
  EXPECT_EQ(result.bytes_per_token, result.memory.weights - kEmbeddingBytes + 105 * kCacheBytesPerToken);
  EXPECT_EQ(std::ssize(result.decode_profile), result.dispatches);
  EXPECT_FALSE(result.prefill_profile.empty());

  EXPECT_FALSE(benchmark(checkpoint, load, {.prefill = 0, .decode = 1}).prefill);
  EXPECT_THAT([&] { benchmark(checkpoint, load, {.depth = -1}); },
              ThrowsMessage<Error>(HasSubstr("the depth is -1")));
}

}  // namespace
}  // namespace rondo
