#include "nn/training.h"
#include "rondo/autograd.h"
#include "rondo/lr_scheduler.h"
#include "rondo/nn.h"

namespace rondo {
namespace {

using Optimizers = OnOneDevice;

// Under a constant gradient, the corrected moments are exact, so every step has the length lr.
TEST_F(Optimizers, AdamCorrectsItsBiasToSixDigits) {
  for (const double beta : {0.0, 0.5, 0.96, 0.97, 0.999, 0.999999}) {
    const Tensor w = weights_of({0});
    optim::Adam adam({w}, {.lr = 1, .betas = {beta, beta}, .eps = 0});
    Program step = compile([&] {
      w.detach().fill_(0);
      adam.step(sum(w * 3));
    });
    for (int i = 0; i < 100; ++i) {
      step();
      ASSERT_NEAR(w.item(), -1, 4e-6) << "beta " << beta << ", step " << i;
    }
  }
}

TEST_F(Optimizers, AReplaySeesANewRateButANumberCannotBeCompiled) {
  const Tensor w = weights_of({0});
  optim::SGD sgd({w}, {.lr = 1});
  Program step = compile([&] { sgd.step(sum(w)); });
  step();
  sgd.param_groups()[0]["lr"] = 10;
  step();
  EXPECT_EQ(w.item(), -11);
  EXPECT_EQ(step.traces(), 1);

  sgd.param_groups()[0]["maximize"] = true;
  step();
  EXPECT_EQ(w.item(), -1);
  EXPECT_ERROR(compile([&] { sgd.param_groups()[0]["lr"] = 2; })(), "every replay would repeat that number");
}

TEST_F(Optimizers, AParameterWithoutAGradientFallsBehind) {
  const Tensor a = weights_of({0});
  const Tensor b = weights_of({0});
  optim::Adam adam({a, b}, {.lr = 1});
  Program both = compile([&] { adam.step(sum(a + b)); });
  Program first = compile([&] { adam.step(sum(a)); });
  for (int i = 0; i < 3; ++i) {
    both();
    first();
  }
  const State state = adam.state_dict()["state"];
  EXPECT_EQ(state[0]["step"].number(), 6);
  EXPECT_EQ(state[1]["step"].number(), 3);
  EXPECT_NEAR(a.item(), -6, 1e-4);
  EXPECT_NEAR(b.item(), -3, 1e-4);
}

TEST_F(Optimizers, LargeStateBeginsAsZeros) {
  const Tensor w = weights_of(Floats(200003));
  ones(w.shape()).to_vector();  // Leaves memory that is not zero for reuse.
  optim::SGD sgd({w}, {.lr = 1, .momentum = 0.5});
  compile([&] { sgd.step(sum(w)); }).run(2);
  EXPECT_TRUE(w.to_vector() == Floats(w.numel(), -2.5));
}

TEST_F(Optimizers, TheScalerSkipsAnOverflowAndGrowsAgain) {
  const Tensor w = weights_of({0});
  optim::Adam adam({w}, {.lr = 1});
  amp::GradScaler scaler({.init_scale = 8, .growth_interval = 2});
  Program step = compile([&](const Tensor& x) {
    adam.zero_grad();
    scaler.scale(sum(w * x)).backward();
    scaler.step(adam);
    scaler.update();
  });
  Floats weights, scales;
  for (const float x : {1.0F, INFINITY, NAN, 1.0F, 1.0F}) {
    step(full({1}, x));
    weights.push_back(w.item());
    scales.push_back(static_cast<float>(scaler.get_scale()));
  }
  EXPECT_THAT(weights, are_near({-1, -1, -1, -2, -3}, 1e-5));
  EXPECT_EQ(scales, (Floats{8, 4, 2, 2, 4}));
  EXPECT_ERROR(scaler.update(), "update() must follow step()");
}

TEST_F(Optimizers, ClippingScalesAllGradientsAlike) {
  const std::vector<Tensor> params = {weights_of({0}), weights_of({0}), weights_of({0})};
  sum(params[0] * 3 - params[1] * 4).backward();
  EXPECT_FLOAT_EQ(nn::clip_grad_norm_(params, 1).item(), 5);
  nn::clip_grad_value_(params, 0.7);
  EXPECT_THAT(cat({params[0].grad(), params[1].grad()}).to_vector(), are_near({0.6, -0.7}));
}

TEST_F(Optimizers, AScheduleStaysExactOverALongReplay) {
  optim::SGD sgd({weights_of({0})}, {.lr = 1});
  optim::SequentialLR schedule(
      sgd, {optim::LinearLR(sgd, 0.1, 1, 100), optim::CosineAnnealingLR(sgd, 30000, 0.01)}, {100});
  Program step = compile([&] { schedule.step(); });
  step.run(50);
  EXPECT_NEAR(sgd.param_groups()[0]["lr"].value(), 0.55, 1e-6);
  step.run(20050);
  EXPECT_EQ(schedule.last_epoch(), 20100);
  EXPECT_NEAR(sgd.param_groups()[0]["lr"].value(), 0.01 + 0.99 / 4, 1e-6);

  optim::LambdaLR by_number(sgd, [](int64_t epoch) { return 1.0 / static_cast<double>(epoch + 1); });
  by_number.step();
  EXPECT_EQ(by_number.get_last_lr()[0], 0.5);
  EXPECT_ERROR(compile([&] { by_number.step(); })(), "a function of numbers cannot run on replay");
}

TEST_F(Optimizers, BadSettingsAndStatesAreRefused) {
  const Tensor w = weights_of({0});
  EXPECT_ERROR(optim::Adam({w}, {.betas = {0.9, 1}}), "beta2 is 1, but must be below 1");
  EXPECT_ERROR(optim::SGD({w}, {.lr = -1}), "lr is -1");
  EXPECT_ERROR(optim::SGD({w}, {.nesterov = true}), "needs momentum");
  EXPECT_ERROR(optim::SGD({w, w}), "given twice");
  EXPECT_ERROR(optim::SGD({w * 2}), "computed from others");
  EXPECT_ERROR(optim::SGD({}).add_param_group({w}, {{"eps", 1}}), "no hyperparameter 'eps'");

  optim::Adam adam({w});
  adam.step(sum(w));
  EXPECT_ERROR(optim::SGD({w}).load_state_dict(adam.state_dict()), "another optimiser's");
  EXPECT_ERROR(optim::Adam({weights_of({0, 0})}).load_state_dict(adam.state_dict()),
               "the saved exp_avg is [1], but its parameter is [2]");
}

}  // namespace
}  // namespace rondo
