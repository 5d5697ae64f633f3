#include "rondo/serialize.h"

#include <sys/resource.h>

#include <csignal>

#include "base/files.h"
#include "io/safetensors.h"
#include "nn/training.h"
#include "rondo/lr_scheduler.h"
#include "rondo/nn.h"
#include "support/scratch.h"

namespace rondo {
namespace {

class Checkpoints : public OnOneDevice {
 protected:
  test::ScratchCache folder_;
  const std::string path_ = folder_.path() + "/run.safetensors";
};

TEST_F(Checkpoints, EveryKindOfValueComesBack) {
  save({{"a.b", tensor<int8_t>({-3}, {1})},
        {"a", {{"b", tensor<int64_t>({7, 8}, {2}).flip(0)}, {7, zeros({0, 2})}}},
        {"plain",
         State::tuple({State(), true, INT64_MIN, 0.1, 1.0, -double{INFINITY}, "text", State::list()})}},
       path_);
  const State state = load(path_);
  EXPECT_EQ(state.keys(), (std::vector<State::Key>{"a.b", "a", "plain"}));
  EXPECT_EQ(state["a.b"].tensor().item(), -3);
  EXPECT_EQ(state["a"]["b"].tensor().to_vector(), (Floats{8, 7}));
  EXPECT_EQ(state["a"][7].tensor().shape(), (Shape{0, 2}));

  using enum State::Kind;
  const std::vector<State>& plain = state["plain"].items();
  std::vector<State::Kind> kinds = {state["plain"].kind()};
  for (const State& value : plain) kinds.push_back(value.kind());
  EXPECT_EQ(kinds, (std::vector{Tuple, None, Bool, Integer, Float, Float, Float, String, List}));
  EXPECT_EQ(plain[2].integer(), INT64_MIN);
  EXPECT_EQ(plain[3].number(), 0.1);
  EXPECT_EQ(plain[5].number(), -INFINITY);
  EXPECT_ERROR(state["epoch"], "the state has no entry 'epoch'");
  EXPECT_ERROR(state["a"].tensor(), "a dict where a tensor should be");
}

TEST_F(Checkpoints, NoDamageGivesOtherValues) {
  save({{"w", tensor<float>({1, 2}, {2})}, {"epoch", 3}}, path_);
  const std::string good = read_file(path_);
  for (size_t i = 0; i < good.size(); ++i) {
    write_file_atomically(path_, good.substr(0, i));
    EXPECT_NE(test::error_of([&] { load(path_); }), "") << "cut at " << i;

    std::string damaged = good;
    damaged[i] ^= 1;
    write_file_atomically(path_, damaged);
    State state;
    if (!test::error_of([&] { state = load(path_); }).empty()) continue;
    EXPECT_EQ(state["w"].tensor().to_vector(), (Floats{1, 2})) << "byte " << i;
    EXPECT_EQ(state["epoch"].integer(), 3) << "byte " << i;
  }
}

TEST_F(Checkpoints, ANewerOrMalformedTreeIsRefused) {
  io::write_safetensors(path_, {}, {{"rondo.version", "2"}, {"rondo.tree", "null"}});
  EXPECT_ERROR(load(path_), "has format version '2', and this Rondo reads version 1");
  for (const char* tree :
       {"{}", R"({"dict": [[1]]})", R"({"dict": [[null, 1]]})", R"({"float": "1"})", R"({"tensor": 1})"}) {
    io::write_safetensors(path_, {}, {{"rondo.version", "1"}, {"rondo.tree", tree}});
    EXPECT_ERROR(load(path_), "is damaged");
  }
}

TEST_F(Checkpoints, AWriteThatFailsLeavesTheOldFile) {
  save({{"epoch", 1}}, path_);
  const State large = {{"epoch", 2}, {"w", tensor(Floats(1 << 16), {1 << 16})}};
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small = {4096, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = test::error_of([&] { save(large, path_); });
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  EXPECT_THAT(error, testing::HasSubstr("cannot write"));
  EXPECT_EQ(load(path_)["epoch"].integer(), 1);
  EXPECT_EQ(folder_.files(), std::vector{path_});
}

struct ResumableRun {
  nn::Sequential model{nn::Linear(4, 8), nn::BatchNorm1d(8), nn::Dropout(0.3), nn::Linear(8, 1)};
  optim::AdamW optimizer{model.parameters()};
  optim::OneCycleLR schedule{optimizer, {.max_lr = {0.1}, .total_steps = 20}};
  Program step = compile([this] {
    const Tensor x = randn({16, 4});
    optimizer.step(mse_loss(model(x), sum(x, 1, true)));
    schedule.step();
  });

  State state() const {
    return {{"model", model.state_dict()},
            {"optimizer", optimizer.state_dict()},
            {"schedule", schedule.state_dict()},
            {"random", get_rng_state()}};
  }
  void restore(const State& state) {
    model.load_state_dict(state["model"]);
    optimizer.load_state_dict(state["optimizer"]);
    schedule.load_state_dict(state["schedule"]);
    set_rng_state(state["random"].tensor());
  }
};

TEST_F(Checkpoints, AResumedRunContinuesBitForBit) {
  const auto finish = [&](ResumableRun& run) {
    run.step.run(7);
    save(run.state(), path_ + ".end");
    return read_file(path_ + ".end");
  };
  ResumableRun first;
  first.step.run(5);
  save(first.state(), path_);
  const std::string expected = finish(first);
  EXPECT_NE(expected, read_file(path_));

  ResumableRun second;
  for (ResumableRun* run : {&second, &first}) {
    run->restore(load(path_));
    EXPECT_TRUE(finish(*run) == expected);
  }
  EXPECT_EQ(first.step.traces(), 1);
}

}  // namespace
}  // namespace rondo
