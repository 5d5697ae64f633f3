#include "plan/random_program.h"
#include "tensor/on_cpu.h"

namespace rondo {
namespace {

using Programs = OnCpu;

TEST_F(Programs, TraceOncePerShapeAndKeepTheirResults) {
  int traces = 0;
  Program twice = compile([&](const Tensor& x) {
    ++traces;
    return x * 2;
  });
  const Tensor first = twice(counting({2}));
  const Tensor second = twice(first);
  const Tensor strided = twice(counting({2, 2}).select(1, 1));
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(twice(counting({3})).to_vector(), (Floats{0, 2, 4}));
  EXPECT_EQ(traces, 2);
  EXPECT_EQ(first.to_vector(), (Floats{0, 2}));
  EXPECT_EQ(second.to_vector(), (Floats{0, 4}));
  EXPECT_EQ(strided.to_vector(), (Floats{2, 6}));
}

TEST_F(Programs, ShareStateWithEachOtherAndWithEagerCode) {
  const Tensor total = full({1}, 50);
  const Tensor rate = ones({1});
  Program reset = compile([&] { total.fill_(0); });
  Program step = compile([&] { total.add_(rate); });
  step.prepare();
  EXPECT_EQ(total.item(), 50) << "tracing runs nothing";
  reset.run();
  step.run(10);
  const Tensor snapshot = total + 0;
  rate.mul_(3);
  step.run(10);
  rate.write<float>({100});
  step();
  EXPECT_EQ(total.item(), 140);
  EXPECT_EQ(snapshot.item(), 10);
}

TEST_F(Programs, CanRotateTheirState) {
  const Tensor a = zeros({1});
  const Tensor b = ones({1});
  compile([&] {
    const Tensor next = a + b;
    a.copy_(b);
    b.copy_(next);
  }).run(10);
  EXPECT_EQ(a.item(), 55);
}

TEST_F(Programs, MutateTheirInputsButNotTheirConstants) {
  Program bump = compile([](const Tensor& x) { x.add_(tensor<float>({1, 2}, {2}).mul_(10)); });
  const Tensor x = counting({2});
  bump(x);
  bump(x);
  EXPECT_EQ(x.to_vector(), (Floats{20, 41}));
}

TEST_F(Programs, DrawFreshNumbersOnEachReplay) {
  manual_seed(3);
  const Floats first = rand({8}).to_vector();
  const Floats second = rand({8}).to_vector();
  manual_seed(3);
  Program draw = compile([] { return rand({8}); });
  EXPECT_EQ(draw().to_vector(), first);
  EXPECT_EQ(draw().to_vector(), second);
}

TEST_F(Programs, NestAndShowTheirInsides) {
  Program inner = compile([](const Tensor& x) { return keep("square", x * x); });
  Program outer = compile([&](const Tensor& x, const Tensor& y) { return std::vector{inner(x) + y, y}; });
  const std::vector<Tensor> results = outer.call({counting({3}), ones({3})});
  EXPECT_EQ(results[0].to_vector(), (Floats{1, 2, 5}));
  EXPECT_EQ(results[1].to_vector(), (Floats{1, 1, 1}));
  EXPECT_EQ(outer.kept("square").to_vector(), (Floats{0, 1, 4}));
  EXPECT_EQ(outer.dispatches(), 1);
  EXPECT_THAT(outer.describe(), testing::HasSubstr("map mul add"));
  EXPECT_EQ(outer.profile().at(0).label, "map mul add");
}

TEST_F(Programs, RefuseWhatCannotBeReplayed) {
  const Tensor state = ones({1});
  EXPECT_ERROR(compile([&] { state.add_(1).item(); })(), "cannot read a tensor's values while");
  EXPECT_EQ(state.item(), 1) << "a failed trace changes nothing";
  EXPECT_ERROR(compile([&] { state.write<float>({2}); })(), "cannot write host data");
  Tensor escaped;
  compile([&] { escaped = state * 2; })();
  EXPECT_ERROR(escaped + 1, "made inside a compiled function");
  EXPECT_ERROR(compile([](const Tensor& x) { return x; })(), "takes 1 tensors, but was given 0");
  EXPECT_ERROR(compile([&] { return state; }).kept("x"), "keeps nothing named 'x'");
}

// Running each operation by itself leaves the planner nothing to fuse, reorder or reuse.
TEST_F(Programs, RandomMutationsMeanTheSameHoweverTheyAreRun) {
  const Device device = Device::get_default();
  for (uint32_t seed = 0; seed < 300; ++seed) {
    const auto outcome = [&](const auto& run) {
      const std::vector<Tensor> state = RandomProgram::make_state(device);
      std::vector<Tensor> tensors = run(state);
      tensors.insert(tensors.end(), state.begin(), state.end());
      std::vector<std::vector<int32_t>> values;
      for (const Tensor& x : tensors) values.push_back(x.to_vector<int32_t>());
      return values;
    };
    const auto stepwise = outcome(
        [&](const auto& state) { return RandomProgram::run(seed, state, [&] { device.synchronize(); }); });
    ASSERT_EQ(outcome([&](const auto& state) { return RandomProgram::run(seed, state); }), stepwise)
        << "seed " << seed;
    ASSERT_EQ(outcome([&](const auto& state) {
                return compile([&] { return RandomProgram::run(seed, state); }).call({});
              }),
              stepwise)
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace rondo
