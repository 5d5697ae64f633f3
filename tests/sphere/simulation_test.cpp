#include <gmock/gmock.h>

#include <optional>

#include "plan/backend.h"
#include "rondo/math.h"
#include "sphere/simulations.h"
#include "support/error_of.h"

namespace rondo::sphere::simulations {
namespace {

using test::error_of;
using testing::AllOf;
using testing::HasSubstr;

SIMULATE_ON_DEVICES(Runs, false);
SIMULATE_ON_DEVICES(FewRuns, true);

// Every coefficient is multiplied by `gain` in each step.
Model growth() { return stepping("gain, dt", "U = gain * U;"); }

// It depends on the time, on the seed's noise, and on fresh noise.
Model driven() {
  return stepping("lam, t, noise, D, dt",
                  "U = (U + dt * analys(sin(t) - u + noise + randn(size(u)))) ./ (1 + dt * D * lam);");
}

std::optional<BlowUp> blow_up_of(Simulation& simulation, int64_t steps) {
  try {
    simulation.run(steps);
  } catch (const BlowUp& blow_up) {
    return blow_up;
  }
  return std::nullopt;
}

void expect_same_snapshots(const Snapshot& a, const Snapshot& b) {
  EXPECT_EQ(a.step, b.step);
  EXPECT_EQ(a.time, b.time);
  EXPECT_TRUE(a.states == b.states);
  EXPECT_TRUE(a.fields == b.fields);
}

TEST_P(Runs, NoiseIsThatOfTuringSphere) {
  const std::vector<float> noise =
      make_arguments(example("allen_cahn"), at(15)).fields.at("noise").to_vector();
  EXPECT_NEAR(noise[0], 0.00965974, 1e-8);
  EXPECT_NEAR(noise[1], 0.00016606, 1e-8);
  EXPECT_NEAR(noise[2], 0.01123104, 1e-8);
}

TEST_P(Runs, OnlyRequestedInputsAreMade) {
  const Arguments arguments = make_arguments(example("allen_cahn"), at(15));
  EXPECT_THAT(arguments.fields, testing::ElementsAre(testing::Key("noise")));
  EXPECT_THAT(arguments.scalars, testing::ElementsAre(testing::Key("dt"), testing::Key("eps2")));
}

TEST_P(Runs, ArgumentsGiveGradientsOfParameters) {
  const Model model = growth();
  Arguments arguments = make_arguments(model, at(7, {{"gain", 1.5}, {"dt", 1}}));
  const Tensor gain = arguments.scalars.at("gain").requires_grad_();
  Outputs now = model.init(arguments);
  const double start = sum(now.states.at("U")).item();
  for (int i = 0; i < 3; ++i) {
    arguments.spectra["U"] = now.states.at("U");
    now = model.step(arguments);
  }
  sum(now.states.at("U")).backward();
  EXPECT_NEAR(gain.grad().item() / start, 3 * 1.5 * 1.5, 1e-4);
}

TEST_P(Runs, FieldsAreAsStepReturnedThem) {
  Simulation simulation(example("allen_cahn"), at(15));
  simulation.run(3);
  const Tensor held = simulation.field("u");
  const std::vector<float> values = held.to_vector();
  const Tensor lagging = synth(simulation.grid(), simulation.state("U"));
  simulation.run(1);
  EXPECT_EQ(held.shape(), (Shape{1, simulation.grid().nlat(), simulation.grid().nphi()}));
  EXPECT_EQ(held.to_vector(), values);
  EXPECT_LT(largest_difference(simulation.field("u"), lagging), 1e-8);
  const Statistics u = simulation.statistics("u");
  EXPECT_NEAR(u.min, amin(lagging).item(), 1e-8);
  EXPECT_NEAR(u.max, amax(lagging).item(), 1e-8);
  EXPECT_NEAR(u.mean, area_mean(simulation.grid(), lagging).item(), 1e-8);
}

TEST_P(Runs, StatesMayTradePlaces) {
  const Model swapping(
      {"swap.m",
       "function [U, V, u, v] = init(noise)\n[U, V] = analys(noise, 1 + noise);\n"
       "[u, v] = synth(U, V);\nend\n"
       "function [Un, Vn, u, v] = step(U, V)\nUn = V; Vn = U; [u, v] = synth(U, V);\nend\n"});
  Simulation simulation(swapping, at(7));
  const Snapshot start = simulation.snapshot();
  simulation.run(3);
  EXPECT_EQ(simulation.state("U").to_vector(), start.states.at("V"));
  EXPECT_EQ(simulation.state("V").to_vector(), start.states.at("U"));
  EXPECT_EQ(simulation.time(), 3);
}

TEST_P(Runs, TimeStaysAccurateOverMillionsOfSteps) {
  Simulation simulation(stepping("t, dt", "u = t * ones(size(u));"), at(3, {{"dt", 0.1}}));
  simulation.run(1);
  EXPECT_EQ(simulation.statistics("u").max, 0);
  Snapshot late = simulation.snapshot();
  late.step = 50'000'000;
  late.time = {0.1 * 50'000'000};
  simulation.restore(late);
  simulation.run(3001);
  EXPECT_DOUBLE_EQ(simulation.time(), 5'000'300.1);
  EXPECT_EQ(simulation.statistics("u").max, 5'000'300);
  simulation.set("dt", 2);
  simulation.run(11);
  EXPECT_DOUBLE_EQ(simulation.time(), 5'000'322.1);
  EXPECT_EQ(simulation.statistics("u").max, 5'000'320);
}

TEST_P(Runs, FreshNoiseIsNormalAndIndependent) {
  Simulation simulation(stepping("dt", "u = (randn(size(u)) + randn(size(u))) / sqrt(2);"),
                        at(63, {{"dt", 1}}));
  simulation.run(1);
  const Tensor first = simulation.field("u");
  simulation.run(1);
  const Tensor second = simulation.field("u");
  simulation.restart(2);
  simulation.run(1);
  // 32,768 values give a mean a standard error of 0.0055.
  EXPECT_NEAR(mean(first).item(), 0, 0.025);
  EXPECT_NEAR(mean(first * first).item(), 1, 0.035);
  EXPECT_NEAR(mean(square(first * first)).item(), 3, 0.25);
  for (const Tensor& other : {second, simulation.field("u"), roll(first, 1, -1)})
    EXPECT_NEAR(mean(first * other).item(), 0, 0.025);
}

TEST_P(Runs, RestartIsANewSimulation) {
  Settings settings = at(7, {{"D", 0.1}, {"dt", 0.1}});
  Simulation restarted(driven(), settings);
  restarted.run(5);
  restarted.restart(9);
  settings.seed = 9;
  Simulation fresh(driven(), settings);
  restarted.run(7);
  fresh.run(7);
  expect_same_snapshots(restarted.snapshot(), fresh.snapshot());
}

TEST_P(FewRuns, ResumingIsExact) {
  const Settings settings = at(7, {{"D", 0.1}, {"dt", 0.1}});
  Simulation whole(driven(), settings), first(driven(), settings), second(driven(), settings);
  whole.run(37);
  first.run(11);
  second.restore(first.snapshot());
  expect_same_snapshots(second.snapshot(), first.snapshot());
  second.run(20);
  second.run(6);
  expect_same_snapshots(second.snapshot(), whole.snapshot());

  Settings on_cpu = settings;
  on_cpu.device = Device::open("cpu");
  Simulation expected(driven(), on_cpu);
  expected.run(37);
  EXPECT_LT(largest_difference(whole.state("U"), expected.state("U")), 1e-4);
}

TEST_P(Runs, BadSnapshotsChangeNothing) {
  Simulation simulation(example("allen_cahn"), at(7));
  const Snapshot start = simulation.snapshot();
  simulation.run(2);
  const Snapshot before = simulation.snapshot();
  const auto error_with = [&](const std::function<void(Snapshot&)>& change) {
    Snapshot changed = start;
    change(changed);
    return error_of([&] { simulation.restore(changed); });
  };
  EXPECT_THAT(error_with([](Snapshot& s) { s.step = -1; }), HasSubstr("step is -1"));
  EXPECT_THAT(error_with([](Snapshot& s) { s.time = {0, 0}; }), HasSubstr("has 2 runs"));
  EXPECT_THAT(error_with([](Snapshot& s) { s.time = {HUGE_VAL}; }), HasSubstr("time is not finite"));
  EXPECT_THAT(error_with([](Snapshot& s) { s.states["V"] = {}; }), HasSubstr("states are U, V"));
  EXPECT_THAT(error_with([](Snapshot& s) { s.fields["u"].resize(3); }), HasSubstr("'u' has 3 values"));
  EXPECT_THAT(error_with([](Snapshot& s) { s.states["U"][5] = NAN; }), HasSubstr("is not finite"));
  EXPECT_THAT(error_with([](Snapshot& s) { s.blow_ups = {{0, "u", 0}}; }), HasSubstr("not a sweep"));
  expect_same_snapshots(simulation.snapshot(), before);
}

TEST_P(Runs, BlowUpStandsAtTheLastFiniteStep) {
  // The state doubles from 1, so step 128 overflows it. Its field lags, and is smaller.
  Simulation simulation(growth(), at(7, {{"gain", 2}, {"dt", 0.5}}));
  set_state(simulation, "U", {{0, 0, 1}});
  const std::optional<BlowUp> blow_up = blow_up_of(simulation, 5000);
  ASSERT_TRUE(blow_up);
  EXPECT_EQ(blow_up->step, 128);
  EXPECT_THAT(blow_up->what(), AllOf(HasSubstr("step 128"), HasSubstr("'u'")));
  EXPECT_EQ(simulation.step(), 127);
  EXPECT_EQ(simulation.time(), 63.5);
  EXPECT_EQ(coefficient(simulation, "U", 0, 0).real(), 0x1p127);
  EXPECT_NEAR(simulation.statistics("u").mean / 0x1p126, 0.2820948, 1e-6);

  simulation.set("gain", 0.5);
  simulation.run(127);
  EXPECT_EQ(coefficient(simulation, "U", 0, 0).real(), 1);
}

TEST_P(FewRuns, BlowUpIsFoundByReplay) {
  // The scheme is unstable for steps this long.
  const Settings settings = at(7, {{"D", 0}, {"dt", 40}});
  Simulation at_once(driven(), settings), stepwise(driven(), settings);
  const std::optional<BlowUp> blow_up = blow_up_of(at_once, 50);
  ASSERT_TRUE(blow_up);
  while (stepwise.step() < 50 && !blow_up_of(stepwise, 1)) continue;
  EXPECT_EQ(blow_up->step, stepwise.step() + 1);
  expect_same_snapshots(at_once.snapshot(), stepwise.snapshot());
}

TEST_P(Runs, BlowUpNamesAFieldOrInit) {
  Simulation simulation(stepping("t, dt", "u = u + log(6.5 - t);"), at(7, {{"dt", 1}}));
  EXPECT_THAT(error_of([&] { simulation.run(100); }), HasSubstr("step 8: the field 'u'"));

  Simulation spots(example("schnakenberg"), at(7));
  spots.run(2);
  spots.set("a", -0.9);  // v starts at b / (a + b)^2.
  const Snapshot before = spots.snapshot();
  EXPECT_THAT(error_of([&] { spots.restart(2); }), AllOf(HasSubstr("'v'"), HasSubstr("init")));
  expect_same_snapshots(spots.snapshot(), before);
  EXPECT_EQ(spots.settings().seed, 1);
}

TEST_P(Runs, SweepEqualsSingleRuns) {
  struct Swept {
    Model model;
    Values values;
    std::map<std::string, std::vector<double>> sweep;
  };
  const std::vector<Swept> cases = {
      {example("schnakenberg"), {}, {{"a", {0.1, 0.2, 0.05}}, {"D2", {8e-3, 2e-2, 5e-2}}}},
      {example("barotropic_vorticity"), {{"eddies", 5}}, {{"Omega", {0, 5}}}},
      {example("allen_cahn_surface"), {{"niter", 1}}, {{"eps2", {0.01}}}},
      {driven(), {{"D", 0.1}}, {{"dt", {0.1, 0.25}}}}};
  for (const Swept& swept : cases) {
    SCOPED_TRACE(swept.model.source().name);
    Settings settings = at(15, swept.values);
    settings.sweep = swept.sweep;
    Simulation batch(swept.model, settings);
    batch.run(10);
    for (int64_t run = 0; run < batch.batch(); ++run) {
      Values values = swept.values;
      for (const auto& [name, list] : swept.sweep) values[name] = list[run];
      Simulation single(swept.model, at(15, values));
      single.run(10);
      EXPECT_EQ(batch.time(run), single.time());
      for (const std::string& name : swept.model.states())
        EXPECT_LT(largest_difference(batch.state(name).select(0, run), single.state(name)), 1e-5);
      for (const std::string& name : swept.model.fields())
        EXPECT_NEAR(batch.statistics(name, run).max, single.statistics(name).max, 1e-4);
    }
  }
}

TEST_P(Runs, SweepOutlivesABlowUp) {
  const Model model = example("allen_cahn");
  Settings settings = at(7);
  settings.sweep = {{"dt", {3, 0.1, 50, 0.2}}};
  Simulation batch(model, settings), resumed(model, settings);
  batch.run(60);
  resumed.restore(batch.snapshot());
  batch.run(40);
  resumed.run(40);
  expect_same_snapshots(resumed.snapshot(), batch.snapshot());
  EXPECT_EQ(batch.step(), 100);
  ASSERT_EQ(batch.blow_ups().size(), 2);
  EXPECT_EQ(batch.blow_ups()[0].run, 2);
  EXPECT_EQ(batch.blow_ups()[1].run, 0);

  for (int64_t run = 0; run < 4; ++run) {
    Simulation single(model, at(7, {{"dt", settings.sweep["dt"][run]}}));
    const std::optional<BlowUp> blow_up = blow_up_of(single, 100);
    if (blow_up) {
      EXPECT_EQ(batch.blow_ups()[run == 0 ? 1 : 0].step, blow_up->step);
    }
    EXPECT_EQ(batch.time(run), single.time());
    const double size = amax(abs(single.state("U"))).item();
    EXPECT_LT(largest_difference(batch.state("U").select(0, run), single.state("U")), 1e-2 * size) << run;
  }
  batch.restart(1);
  EXPECT_TRUE(batch.blow_ups().empty());
}

TEST_P(Runs, SettingAParameterCompilesNothing) {
  Simulation changed(example("schnakenberg"), at(15));
  Simulation direct(example("schnakenberg"), at(15, {{"b", 1.2}, {"D1", 1e-3}}));
  changed.run(3);
  direct.restore(changed.snapshot());
  const int64_t kernels = device().backend().kernel_count();
  changed.set("b", 1.2);
  changed.set("D1", 1e-3);
  changed.run(5);
  EXPECT_EQ(device().backend().kernel_count(), kernels);
  direct.run(5);
  expect_same_snapshots(changed.snapshot(), direct.snapshot());
}

TEST_P(Runs, ExamplesKeepTheirDispatches) {
  const std::map<std::string, int64_t> expected = {{"schnakenberg", 3},
                                                   {"brusselator", 3},
                                                   {"allen_cahn", 3},
                                                   {"gray_scott", 3},
                                                   {"swift_hohenberg", 3},
                                                   {"cahn_hilliard", 3},
                                                   {"barotropic_vorticity", 13},
                                                   {"allen_cahn_surface", 51},
                                                   {"schnakenberg_surface", 51},
                                                   {"brusselator_surface", 51}};
  for (const auto& [name, dispatches] : expected)
    EXPECT_EQ(Simulation(example(name), at(15)).dispatches(), dispatches) << name;
}

TEST_P(FewRuns, SchnakenbergTakesThreeDispatches) {
  Simulation simulation(example("schnakenberg"), at(63));
  EXPECT_EQ(simulation.dispatches(), 3);
  EXPECT_THAT(simulation.plan(), HasSubstr("legendre synthesis x2 (line"));
  simulation.run(20);
  EXPECT_NEAR(amax(synth(simulation.grid(), simulation.state("U"))).item(), 1.01664, 2e-4);
}

TEST_P(Runs, UnchangingWorkLeavesTheStep) {
  const Model forced = stepping("lam, noise, gain, dt",
                                "h = dt * gain; F = analys(noise.^2) / area_mean(noise.^2);\n"
                                "U = exp(-h * lam) .* (U + h * F + analys(h * u));");
  for (const std::vector<double>& gains : {std::vector<double>{}, {0.5, 2}}) {
    Settings settings = at(15, {{"gain", 1}, {"dt", 0.1}});
    if (!gains.empty()) settings.sweep["gain"] = gains;
    Simulation simulation(forced, settings);
    EXPECT_EQ(simulation.dispatches(), 3);
    EXPECT_THAT(simulation.plan(), HasSubstr("Only when a parameter changes"));
    for (const double dt : {0.1, 0.02}) {
      simulation.set("dt", dt);
      Arguments arguments = make_arguments(forced, simulation.settings());
      arguments.spectra["U"] = simulation.state("U");
      simulation.run(1);
      EXPECT_LT(largest_difference(simulation.state("U"), forced.step(arguments).states.at("U")), 1e-6);
    }
  }
}

TEST_P(Runs, SettingAConstantPlansAgain) {
  Simulation simulation(example("allen_cahn_surface"), at(7, {{"niter", 0}}));
  simulation.run(2);
  const Snapshot before = simulation.snapshot();
  const int64_t dispatches = simulation.dispatches();
  EXPECT_NE(error_of([&] { simulation.set("niter", 1e9); }), "");
  EXPECT_EQ(simulation.settings().values.at("niter"), 0);
  simulation.set("niter", 1);
  EXPECT_GT(simulation.dispatches(), dispatches);
  expect_same_snapshots(simulation.snapshot(), before);
}

TEST_P(Runs, BadSettingsNameTheirCause) {
  const auto error_with = [](const std::function<void(Settings&)>& change) {
    Settings settings = at(7);
    settings.geometry = shape("peanut");
    change(settings);
    return error_of([&] { Simulation(example("allen_cahn_surface"), settings); });
  };
  EXPECT_THAT(error_with([](Settings& s) { s.values["Dt"] = 1; }),
              AllOf(HasSubstr("no parameter 'Dt'"), HasSubstr("eps2"), HasSubstr("waist")));
  EXPECT_THAT(error_with([](Settings& s) { s.values["dt"] = NAN; }), HasSubstr("'dt' is nan"));
  EXPECT_THAT(error_with([](Settings& s) { s.sweep["dt"] = {1, 1e39}; }), HasSubstr("finite in f32"));
  EXPECT_THAT(error_with([](Settings& s) { s.sweep["dx"] = {1}; }), HasSubstr("no parameter 'dx'"));
  EXPECT_THAT(error_with([](Settings& s) { s.sweep["dt"] = {}; }), HasSubstr("has no values"));
  EXPECT_THAT(error_with([](Settings& s) { s.sweep["niter"] = {1}; }), HasSubstr("'niter' cannot be swept"));
  EXPECT_THAT(error_with([](Settings& s) { s.sweep["waist"] = {0}; }), HasSubstr("'waist' cannot be swept"));
  EXPECT_THAT(error_with([](Settings& s) {
                s.sweep = {{"dt", {1}}, {"eps2", {1, 2}}};
              }),
              HasSubstr("'dt' has 1 and 'eps2' has 2"));
  EXPECT_THAT(error_of([] { Simulation(growth(), at(7)); }),
              AllOf(HasSubstr("needs a value"), HasSubstr("'gain'")));
  const Model misspelt({"typo.m",
                        "function [U, u] = init(noise)\n  u = noise;\n  U = analys(u);\nend\n"
                        "function [U, u] = step(U, lamb)\n  u = synth(U);\nend\n"});
  EXPECT_THAT(error_of([&] { Simulation(misspelt, at(7)); }), HasSubstr("typo.m:5:27"));
}

TEST_P(Runs, BadCallsNameTheirCause) {
  Settings settings = at(7);
  settings.sweep["dt"] = {0.1, 0.2};
  Simulation simulation(example("allen_cahn"), settings);
  EXPECT_THAT(error_of([&] { simulation.set("dt", 1); }), HasSubstr("'dt' is swept"));
  EXPECT_THAT(error_of([&] { simulation.set("eps", 1); }), HasSubstr("no parameter 'eps'"));
  EXPECT_THAT(error_of([&] { simulation.set("eps2", HUGE_VAL); }), HasSubstr("'eps2' is inf"));
  EXPECT_THAT(error_of([&] { simulation.run(-1); }), HasSubstr("count is -1"));
  EXPECT_THAT(error_of([&] { simulation.field("v"); }), HasSubstr("no field 'v'; it has u"));
  EXPECT_THAT(error_of([&] { simulation.state("u"); }), HasSubstr("no state 'u'; it has U"));
  EXPECT_THAT(error_of([&] { simulation.time(2); }), HasSubstr("no run 2"));
  EXPECT_THAT(error_of([&] { simulation.statistics("u", -1); }), HasSubstr("no run -1"));
}

TEST_P(FewRuns, TooLargeIsRefusedBeforeAllocating) {
  Settings settings = at(Grid::kMostLmax);
  settings.sweep["dt"] = std::vector<double>(10'000, 0.1);
  const int64_t memory = device().memory_used();
  EXPECT_THAT(error_of([&] { Simulation(example("allen_cahn"), settings); }),
              HasSubstr("lmax 8191 with 10000 runs is too large for " + GetParam()));
  EXPECT_EQ(device().memory_used(), memory);
}

}  // namespace
}  // namespace rondo::sphere::simulations
