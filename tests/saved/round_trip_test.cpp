#include <random>

#include "rondo/autograd.h"
#include "rondo/mode.h"
#include "rondo/ops.h"
#include "rondo/saved.h"
#include "rondo/sorting.h"
#include "saved/saved_file.h"
#include "support/renderers.h"
#include "tensor/on_host.h"

namespace rondo::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::Pointwise;

Tensor waves(const Shape& shape, const Device& device, float phase = 0) {
  std::vector<float> values(numel(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i) * 0.7F + phase);
  return tensor(values, shape, device);
}

// Bytes below 64 make every f16 scale finite, wherever a format keeps it.
Tensor packed_weights(DType type, int64_t rows, int64_t columns, const Device& device) {
  std::mt19937 random;
  std::vector<std::byte> blocks(byte_size(type, rows * columns));
  for (size_t i = 0; i < blocks.size(); ++i)
    blocks[i] = static_cast<std::byte>(random() % (i % 2 ? 60 : 128));
  return Tensor::from_weights(type, {rows, columns}, blocks, device);
}

class RoundTrip : public testing::TestWithParam<std::string>, public ScratchPath {
 protected:
  const Device device = Device::open(GetParam());
  const Device cpu = Device::open("cpu");
  const std::string kind = GetParam().substr(0, GetParam().find(':'));
};

INSTANTIATE_TEST_SUITE_P(Saved, RoundTrip, testing::ValuesIn(test::device_ids(true)), test::name_of_device);

TEST_P(RoundTrip, GivesTheSameBits) {
  const Tensor weight = waves({5, 12}, device);
  const Tensor x = waves({3, 12}, device, 1);
  Program live = compile([&](const Tensor& input) -> std::vector<Tensor> {
    const Tensor logits = keep("logits", linear(input, weight));
    return {softmax(logits), argmax(logits, 1)};
  });
  const std::vector<Tensor> expected = live.call({x});
  live.save(path, {.metadata = {{"note", "grüß"}}});

  const LoadedProgram loaded = load_program(path, device);
  EXPECT_EQ(loaded.target(), GetParam());
  EXPECT_EQ(loaded.metadata().at("note"), "grüß");
  EXPECT_THAT(loaded.inputs(), ElementsAre(testing::FieldsAre("input0", DType::F32, Shape{3, 12})));
  const std::vector<Tensor> results = loaded.call({x});
  EXPECT_EQ(loaded.kept("logits").to_vector(), live.kept("logits").to_vector());
  loaded.call({waves({3, 12}, device, 2)});  // It leaves earlier results alone.
  EXPECT_EQ(results[0].to_vector(), expected[0].to_vector());
  EXPECT_EQ(results[1].to_vector<int64_t>(), expected[1].to_vector<int64_t>());
}

TEST_P(RoundTrip, ProgramsShareTheirState) {
  const Tensor count = tensor<float>({5, 6}, {2}, device);
  const Tensor settings = tensor<float>({0, 0, 1, 2}, {4}, device);
  const Tensor rate = settings.slice(0, 2, 4);
  const Program reset = compile([&] { count.fill_(0); });
  const Program step = compile([&] { count.add_(rate); });
  save_programs(
      path, {{"reset", reset}, {"step", step}},
      {.targets = {GetParam()}, .state = {{"count", count}, {"rate", rate}, {"settings", settings}}});

  const auto programs = load_programs(path, device);
  const Tensor loaded = programs.at("step").state("count");
  const Tensor before = loaded.clone();  // It is still pending.
  programs.at("step").run(1001);
  EXPECT_THAT(before.to_vector(), ElementsAre(5, 6));
  EXPECT_THAT(loaded.to_vector(), ElementsAre(1006, 2008));

  programs.at("reset")();
  programs.at("reset").state("rate").write(std::vector<float>{-1, 3});
  programs.at("step").run(2);
  EXPECT_THAT(loaded.to_vector(), ElementsAre(-2, 6));
  EXPECT_THAT(programs.at("step").state("settings").to_vector(), ElementsAre(0, 0, -1, 3));
  // Neither the live tensors nor another load are touched, and state outlives its programs.
  EXPECT_THAT(count.to_vector(), ElementsAre(5, 6));
  const Tensor fresh = load_programs(path, device).at("step").state("count");
  EXPECT_THAT(fresh.to_vector(), ElementsAre(5, 6));
  EXPECT_THAT([&] { load_program(path, device); }, refused("has the programs 'reset', 'step'"));
}

TEST_P(RoundTrip, ChangesTheInputsThatItMutates) {
  Program live = compile([](const Tensor& total, const Tensor& x) { total.add_(x); });
  const Tensor total = tensor<float>({1, 2}, {2}, device);
  const Tensor x = tensor<float>({10, 20}, {2}, device);
  live.prepare({total, x});
  live.save(path, {.targets = {GetParam()}});
  const LoadedProgram loaded = load_program(path, device);
  EXPECT_FALSE(loaded(total, x).defined());
  EXPECT_THAT(total.to_vector(), ElementsAre(11, 22));
  EXPECT_THAT([&] { loaded(total, total); }, refused("shares elements"));
}

TEST_P(RoundTrip, RunsWhatTheCpuTracedForAnyDeviceOfItsKind) {
  const Tensor weights = packed_weights(DType::Q5_0, 19, 64, cpu);
  const Tensor rows = tensor<int32_t>({18, 0, 7}, {3}, cpu);
  // So many operands pass the 128 bytes of arguments that Vulkan promises, and WebGPU's eight bindings.
  std::vector<Tensor> terms(18);
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = waves({3, 64}, cpu, static_cast<float>(i));
  Program live = compile([&](const Tensor& index) {
    Tensor y = index_select(weights, 0, index);
    for (const Tensor& term : terms) y = y + term;
    return y;
  });
  const std::vector<float> expected = live(rows).to_vector();
  live.save(path, {.targets = {kind}});
  if (kind == "vulkan") {
    // The arguments end between the halves of an address.
    EXPECT_EQ(SavedFile(path).json()["targets"][0]["buffers"].back()["addresses"][0][3], 1);
  }
  EXPECT_THAT(load_program(path, device)(rows.to(device)).to_vector(), Pointwise(FloatNear(1e-5), expected));
}

// Only a portable target makes a software renderer validate and run the unrolled loops that a GPU gets.
TEST_P(RoundTrip, AddsByIndexOnAnyDeviceOfItsKind) {
  const Tensor x = waves({3, 8}, cpu);
  const Tensor index = tensor<int32_t>({2, 0, 2}, {3}, cpu);
  Program live = compile([&] { return index_add(x, 0, index, x); });
  live.save(path, {.targets = {kind}});
  EXPECT_THAT(load_program(path, device)().to_vector(), Pointwise(FloatNear(1e-6), live().to_vector()));
}

// Files that version 1 wrote, which every release must run. Each holds its own expected results.
TEST_P(RoundTrip, FilesOfVersion1StillRun) {
  int results = 0;
  for (const std::string& name : list_files(SAVED_FIXTURES)) {
    if (device != cpu && !name.starts_with(kind == "cuda" ? "cuda" : "model")) continue;
    for (const auto& [program, loaded] : load_programs(SAVED_FIXTURES "/" + name, device)) {
      int number = 0;
      for (const Tensor& result : loaded.call({})) {
        const std::vector<float> expected =
            loaded.state(program + "." + std::to_string(number++)).to_vector();
        const auto close = [](const auto& pair) {
          const auto [ours, theirs] = pair;
          return std::abs(ours - theirs) <= 1e-5 * (1 + std::abs(theirs));
        };
        EXPECT_THAT(result.to_vector(), Pointwise(testing::Truly(close), expected))
            << name << ": " << program;
        ++results;
      }
    }
  }
  EXPECT_GE(results, 2);
}

class SavedOnCpu : public testing::Test, public ScratchPath {
 protected:
  const Device cpu = Device::open("cpu");
  const Tensor x = waves({2, 3}, cpu);
};

TEST_F(SavedOnCpu, EveryWeightFormatComesBackExactly) {
  for (auto type = DType::Q4_0; type <= DType::TQ2_0; type = static_cast<DType>(static_cast<int>(type) + 1)) {
    std::mt19937 random;
    std::string blocks(byte_size(type, int64_t{19} * 512), 0);
    for (char& byte : blocks) byte = static_cast<char>(random());
    const Tensor weights = Tensor::from_weights(type, {19, 512}, std::as_bytes(std::span(blocks)), cpu);
    compile([&] { return weights.to(DType::F32); }).save(path);
    EXPECT_TRUE(SavedFile(path).data.starts_with(blocks)) << name(type);
  }
}

TEST_F(SavedOnCpu, DecodesWithQuantisedWeightsAndAPagedCache) {
  const Tensor weights = packed_weights(DType::Q4_0, 16, 32, cpu);
  const Tensor cache = zeros({1, 64, 2, 8}, DType::F16, cpu);
  const PagedTokens tokens = {zeros({1, 1}, DType::I32, cpu), zeros({1}, DType::I32, cpu),
                              zeros({1}, DType::I32, cpu)};
  const Tensor settings = tensor<float>({1, 4, 1, 0, 0.6}, {1, 5}, cpu);
  Program live = compile([&](const Tensor& input) -> std::vector<Tensor> {
    const Tensor heads = tanh(linear(rms_norm(input), weights)).reshape({1, 2, 8});
    paged_write(cache, heads, tokens);
    const Tensor logits = paged_attention(heads, cache, cache, tokens, 0.3).reshape({1, 16});
    tokens.positions.add_(1);
    const Sampled sampled = sample(logits, logits, settings);
    return {logits, sampled.choice, sampled.log_probability};
  });
  live.call({waves({1, 32}, cpu)});
  live.save(path);
  const LoadedProgram loaded = load_program(path, cpu);
  for (const float phase : {1, 2, 3}) {
    const std::vector<Tensor> inputs = {waves({1, 32}, cpu, phase)};
    const std::vector<Tensor> expected = live.call(inputs);
    const std::vector<Tensor> results = loaded.call(inputs);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_EQ(results[i].to_vector(), expected[i].to_vector());
  }
}

TEST_F(SavedOnCpu, RandomNumbersGoOnAndCanBeSeeded) {
  Program live = compile([&] { return rand({4}, cpu); });
  live.save(path);
  const LoadedProgram loaded = load_program(path, cpu);
  for (int i = 0; i < 2; ++i) EXPECT_EQ(loaded().to_vector(), live().to_vector());
  manual_seed(7, cpu);
  loaded.state("random").write(std::vector<uint32_t>{7, 0, 0});
  EXPECT_EQ(loaded().to_vector(), live().to_vector());
}

TEST_F(SavedOnCpu, StoresNeitherInputsNorZeros) {
  const Tensor total = zeros({1 << 20}, DType::F32, cpu);
  Program live = compile([&](const Tensor& input) { total.add_(sum(input)); });
  live.prepare({x});
  live.save(path);
  EXPECT_EQ(SavedFile(path).data, "");
}

TEST_F(SavedOnCpu, EmptyTensorsPass) {
  const Tensor none = zeros({0, 3}, DType::F32, cpu);
  Program live = compile([](const Tensor& input) { return input + 1; });
  live(none);
  live.save(path, {.targets = {"cpu", "webgpu"}, .state = {{"none", none}}});
  const LoadedProgram loaded = load_program(path, cpu);
  EXPECT_EQ(loaded(loaded.state("none")).shape(), (Shape{0, 3}));
}

TEST_F(SavedOnCpu, RefusesWhatOneTraceCannotStandFor) {
  const Tensor weight = waves({2, 3}, cpu).requires_grad_();
  Program accumulate = compile([&] { sum(weight * weight).backward(); });
  EXPECT_THAT([&] { accumulate.save(path); }, refused("call it once more"));
  accumulate();
  const Program clear = compile([&] { weight.set_grad({}); });
  EXPECT_THAT(
      [&] {
        save_programs(path, {{"add", accumulate}, {"clear", clear}});
      },
      refused("'add' would be traced again after 'clear'"));

  const Mode mode(0);
  const Program reads = compile([&] { return x + mode.get(); });
  Program sets = compile([&] {
    mode.set(1);
    return x + 1;
  });
  EXPECT_THAT([&] { save_programs(path, {{"reads", reads}, {"sets", sets}}); }, refused("'reads' would be"));

  Program differentiates = compile([](const Tensor& input) { sum(input).backward(); });
  differentiates(waves({2}, cpu).requires_grad_());
  EXPECT_THAT([&] { differentiates.save(path); }, refused("`grad` of an input"));
  Program visits = compile([&] { return on_host("all_reduce", x, [](std::span<std::byte>) {}); });
  EXPECT_THAT([&] { visits.save(path); }, refused("runs all_reduce on the host"));
  EXPECT_FALSE(is_file(path));

  accumulate.save(path, {.state = {{"grad", weight.grad()}}});
  const LoadedProgram loaded = load_program(path, cpu);
  loaded.run(2);
  accumulate.run(2);
  EXPECT_EQ(loaded.state("grad").to_vector(), weight.grad().to_vector());
}

TEST_F(SavedOnCpu, MistakesAreNamed) {
  Program live = compile([](const Tensor& input) { return input + 1; });
  live(x);
  EXPECT_THAT([&] { save_programs(path, {}); }, refused("no program"));
  EXPECT_THAT(
      [&] {
        save_programs(path, {{"f", live}, {"f", live}});
      },
      refused("two programs are named 'f'"));
  EXPECT_THAT([&] { save_programs(path, {{"f", live, {"a", "b"}}}); }, refused("1 inputs, but 2 names"));
  EXPECT_THAT([&] { live.save(path, {.targets = {"metal"}}); }, refused("the targets are cpu, vulkan"));
  EXPECT_THAT(
      [&] {
        live.save(path, {.state = {{"t", x.transpose(0, 1)}}});
      },
      refused("'t' is not contiguous"));
  EXPECT_THAT([&] { live.save(path, {.metadata = {{"key", "\xFF"}}}); }, refused("UTF-8"));
  EXPECT_THAT([&] { live.save(folder); }, refused("cannot write"));

  save_programs(path, {{"f", live, {"image"}}});
  const LoadedProgram loaded = load_program(path, cpu);
  EXPECT_THAT([&] { loaded.run(); }, refused("call it first"));
  EXPECT_THAT([&] { loaded(); }, refused("f: takes 1 tensors, but was given 0"));
  EXPECT_THAT([&] { loaded(x.flatten()); }, refused("'image' was saved as f32 [2, 3], but is f32 [6]"));
  EXPECT_THAT([&] { loaded(Tensor()); }, refused("undefined"));
  EXPECT_THAT([&] { loaded.state("u"); }, refused("no state named 'u'; it has none"));
  EXPECT_THAT([&] { loaded.kept("u"); }, refused("keeps nothing named 'u'"));
  EXPECT_THAT([&] { compile([&] { return loaded(x); })(); }, refused("inside a compiled function"));
  EXPECT_EQ(loaded(waves({3, 2}, cpu).transpose(0, 1)).to_vector(),
            live(waves({3, 2}, cpu).transpose(0, 1)).to_vector());
}

}  // namespace
}  // namespace rondo::test
