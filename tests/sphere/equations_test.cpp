// Simulations against what the equations imply.
#include <array>
#include <numbers>

#include "rondo/ops.h"
#include "sphere/simulations.h"

namespace rondo::sphere::simulations {
namespace {

SIMULATE_ON_DEVICES(Equations, false);

const double kUnitMean = std::sqrt(4 * std::numbers::pi);  // Q(0, 0) of the field 1.

double lambda_of(int64_t l) { return static_cast<double>(l * (l + 1)); }

Model linear_reaction() {
  return stepping("lam, c, D, dt", "U = (U + dt * analys(c * u)) ./ (1 + dt * D * lam);");
}

// The power of each degree.
std::vector<double> power_spectrum(const Simulation& simulation, const std::string& name) {
  const Grid& grid = simulation.grid();
  const std::vector<float> state = simulation.state(name).to_vector();
  std::vector<double> power(grid.lmax() + 1);
  for (int64_t l = 0; l <= grid.lmax(); ++l) {
    for (int64_t m = 0; m <= l; ++m) {
      const int64_t i = 2 * grid.index(l, m);
      power[l] += (m == 0 ? 1 : 2) * std::norm(std::complex<double>(state[i], state[i + 1]));
    }
  }
  return power;
}

TEST_P(Equations, LinearReactionScalesEachModeAlone) {
  const double c = -0.3, diffusivity = 0.01, dt = 0.05;
  Simulation simulation(linear_reaction(), at(15, {{"c", c}, {"D", diffusivity}, {"dt", dt}}));
  const std::vector<Mode> modes = {
      {0, 0, 1}, {1, 1, {0.5, -0.25}}, {7, 3, {-0.5, 0.75}}, {15, 15, {0.25, 1}}};
  set_state(simulation, "U", modes);
  simulation.run(20);

  std::vector<float> expected(2 * simulation.grid().nlm());
  for (const Mode& mode : modes) {
    const auto value = mode.value * std::pow((1 + dt * c) / (1 + dt * diffusivity * lambda_of(mode.l)), 20);
    const int64_t i = 2 * simulation.grid().index(mode.l, mode.m);
    expected[i] = static_cast<float>(value.real());
    expected[i + 1] = static_cast<float>(value.imag());
  }
  EXPECT_LT(largest_difference(simulation.state("U"), tensor(expected, {std::ssize(expected)}, device())),
            2e-6);
}

TEST_P(Equations, HeatDecayIsOfFirstOrder) {
  const auto error_with = [](int steps) {
    Simulation simulation(linear_reaction(), at(15, {{"c", 0}, {"D", 0.02}, {"dt", 1.0 / steps}}));
    set_state(simulation, "U", {{6, 2, 1}});
    simulation.run(steps);
    return coefficient(simulation, "U", 6, 2).real() - std::exp(-0.02 * lambda_of(6));
  };
  EXPECT_LT(error_with(40), 0.005);
  EXPECT_NEAR(error_with(20) / error_with(40), 2, 0.1);
}

TEST_P(Equations, UniformLogisticFollowsEulersMap) {
  Simulation simulation(
      stepping("lam, r, D, dt", "U = (U + dt * analys(r * u .* (1 - u))) ./ (1 + dt * D * lam);"),
      at(15, {{"r", 0.7}, {"D", 0.01}, {"dt", 0.05}}));
  double u = 0.3;
  set_state(simulation, "U", {{0, 0, u * kUnitMean}});
  simulation.run(25);
  for (int i = 0; i < 25; ++i) u += 0.05 * 0.7 * u * (1 - u);
  for (const float value : synth(simulation.grid(), simulation.state("U")).to_vector())
    ASSERT_NEAR(value, u, 5e-6);
}

TEST_P(Equations, TuringModeFollowsTheLinearisedStep) {
  constexpr int64_t kDegree = 24, kOrder = 7;
  Simulation simulation(example("schnakenberg"), at(31));
  std::array<double, 2> mode = {1e-4, 0};
  set_state(simulation, "U", {{0, 0, kUnitMean}, {kDegree, kOrder, mode[0]}});
  set_state(simulation, "V", {{0, 0, 0.9 * kUnitMean}});
  simulation.run(40);

  // The reactions' Jacobian at u = 1 and v = 0.9 is [0.8 1; -1.8 -1].
  const double dt = 0.05;
  for (int i = 0; i < 40; ++i) {
    mode = {(mode[0] + dt * (0.8 * mode[0] + mode[1])) / (1 + dt * 4e-4 * lambda_of(kDegree)),
            (mode[1] - dt * (1.8 * mode[0] + mode[1])) / (1 + dt * 8e-3 * lambda_of(kDegree))};
  }
  EXPECT_NEAR(coefficient(simulation, "U", kDegree, kOrder).real() / mode[0], 1, 5e-3);
  EXPECT_NEAR(coefficient(simulation, "V", kDegree, kOrder).real() / mode[1], 1, 5e-3);
}

// For each degree, the most that a step amplifies a small disturbance of a uniform state (u, v) by.
std::vector<double> measured_gains(Simulation& simulation, double u, double v) {
  constexpr double kSize = 1e-3;
  const Grid& grid = simulation.grid();
  // Central differences give one column of every degree's 2 x 2 matrix at once. Order 1 stays clear of the
  // rounding errors of the uniform part.
  const auto response = [&](const std::string& disturbed, double size) {
    for (const std::string name : {"U", "V"}) {
      std::vector<Mode> modes = {{0, 0, (name == "U" ? u : v) * kUnitMean}};
      for (int64_t l = 1; l <= grid.lmax() && name == disturbed; ++l) modes.push_back({l, 1, size});
      set_state(simulation, name, modes);
    }
    simulation.run(1);
    return cat({simulation.state("U"), simulation.state("V")});
  };
  const auto column = [&](const std::string& name) {
    return ((response(name, kSize) - response(name, -kSize)) / (2 * kSize)).to_vector();
  };
  const std::vector<float> from_u = column("U"), from_v = column("V");
  std::vector<double> gains = {0};
  for (int64_t l = 1; l <= grid.lmax(); ++l) {
    const int64_t to_u = 2 * grid.index(l, 1), to_v = to_u + 2 * grid.nlm();
    const double half_trace = (double{from_u[to_u]} + from_v[to_v]) / 2;
    const double determinant = double{from_u[to_u]} * from_v[to_v] - double{from_u[to_v]} * from_v[to_u];
    gains.push_back(std::abs(half_trace + std::sqrt(std::complex(half_trace * half_trace - determinant))));
  }
  return gains;
}

TEST_P(Equations, TuringBandsHaveTheirDegrees) {
  struct Band {
    std::string model;
    double u, v;
    int64_t first, last, peak;
    double gain;
  };
  for (const Band& band : {Band{"schnakenberg", 1, 0.9, 14, 40, 24, 1.013151},
                           Band{"brusselator", 3, 3, 10, 41, 22, 1.043883}}) {
    SCOPED_TRACE(band.model);
    Simulation simulation(example(band.model), at(63));
    const std::vector<double> gains = measured_gains(simulation, band.u, band.v);
    for (int64_t l = 1; l <= 63; ++l) EXPECT_EQ(gains[l] > 1, l >= band.first && l <= band.last) << l;
    EXPECT_EQ(std::ranges::max_element(gains) - gains.begin(), band.peak);
    EXPECT_NEAR(gains[band.peak], band.gain, 2e-5);
  }
}

TEST_P(Equations, DefaultsReachKnownExtremes) {
  struct Known {
    std::string model;
    double least, most;
  };
  for (const Known& known : {Known{"schnakenberg", 0.98228, 1.01664}, Known{"brusselator", 2.97437, 3.02490},
                             Known{"allen_cahn", -0.01471, 0.01316}}) {
    Simulation simulation(example(known.model), {.device = device()});
    simulation.run(20);
    const auto [least, most] =
        std::ranges::minmax(synth(simulation.grid(), simulation.state("U")).to_vector());
    EXPECT_NEAR(least, known.least, 2e-4) << known.model;
    EXPECT_NEAR(most, known.most, 2e-4) << known.model;
  }
}

TEST_P(Equations, SchnakenbergGrowsSpots) {
  Simulation simulation(example("schnakenberg"), at(63));
  simulation.run(2000);
  const Statistics u = simulation.statistics("u");
  EXPECT_NEAR(u.min, 0.20, 0.05 * 0.20);
  EXPECT_NEAR(u.max, 3.20, 0.05 * 3.20);
  EXPECT_NEAR(u.mean, 1, 0.05);
}

TEST_P(Equations, GrayScottSpreadsFromItsPatch) {
  Simulation simulation(example("gray_scott"), at(63));
  // The patch covers 1% of the sphere.
  EXPECT_NEAR(simulation.statistics("v").mean, 0.25 * 0.01, 5e-4);
  simulation.run(500);
  const Statistics v = simulation.statistics("v");
  EXPECT_GT(v.mean, 0.005);
  EXPECT_LT(v.max, 0.5);
  EXPECT_NEAR(simulation.field("v").to_vector().back(), 0, 0.01);
}

TEST_P(Equations, SwiftHohenbergPeaksAtDegree20) {
  Simulation simulation(example("swift_hohenberg"), at(31));
  simulation.run(1000);
  const std::vector<double> power = power_spectrum(simulation, "U");
  EXPECT_EQ(std::ranges::max_element(power) - power.begin(), 20);
  EXPECT_GT(simulation.statistics("u").max, 0.5);
}

TEST_P(Equations, CahnHilliardKeepsMassAndLosesEnergy) {
  Simulation simulation(example("cahn_hilliard"), at(63, {{"mixture", 0.1}}));
  const auto free_energy = [&] {
    const Tensor u = synth(simulation.grid(), simulation.state("U"));
    double energy = 4 * std::numbers::pi * area_mean(simulation.grid(), (u * u - 1) * (u * u - 1) / 4).item();
    const std::vector<double> power = power_spectrum(simulation, "U");
    for (int64_t l = 0; l < std::ssize(power); ++l) energy += 2.5e-3 / 2 * lambda_of(l) * power[l];
    return energy;
  };
  const double mass = coefficient(simulation, "U", 0, 0).real();
  const double first = free_energy();
  double last = first;
  for (int round = 0; round < 20; ++round) {
    simulation.run(20);
    const double energy = free_energy();
    EXPECT_LT(energy, last + 1e-6);
    EXPECT_NEAR(coefficient(simulation, "U", 0, 0).real(), mass, 1e-6);
    last = energy;
  }
  EXPECT_LT(last, 0.75 * first);
}

TEST_P(Equations, RossbyWaveTravelsWestwards) {
  Simulation simulation(example("barotropic_vorticity"), at(15, {{"nu", 0}}));
  set_state(simulation, "Z", {{5, 4, 1}});
  simulation.run(100);
  const std::complex<double> expected = std::polar(1.0, 2 * (2 * std::numbers::pi) * 4 / lambda_of(5));
  EXPECT_DOUBLE_EQ(simulation.time(), 1);
  EXPECT_LT(std::abs(coefficient(simulation, "Z", 5, 4) - expected), 1e-4);
}

TEST_P(Equations, InviscidEddiesKeepEnergyAndEnstrophy) {
  Simulation simulation(example("barotropic_vorticity"), at(21, {{"nu", 0}, {"eddies", 6}, {"dt", 0.005}}));
  const auto invariants = [&] {
    std::array<double, 2> sums{};
    const std::vector<double> power = power_spectrum(simulation, "Z");
    for (int64_t l = 1; l < std::ssize(power); ++l)
      sums = {sums[0] + power[l] / lambda_of(l), sums[1] + power[l]};
    return sums;
  };
  const Tensor start = simulation.state("Z");
  const std::array<double, 2> before = invariants();
  EXPECT_NEAR(before[1] / (4 * std::numbers::pi), 8 * 8, 1e-3);
  simulation.run(100);
  EXPECT_GT(largest_difference(simulation.state("Z"), start), 1);
  EXPECT_NEAR(invariants()[0] / before[0], 1, 1e-4);
  EXPECT_NEAR(invariants()[1] / before[1], 1, 1e-4);
}

}  // namespace
}  // namespace rondo::sphere::simulations
