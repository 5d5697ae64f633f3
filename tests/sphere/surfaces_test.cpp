#include <gmock/gmock.h>

#include <array>
#include <numbers>

#include "rondo/ops.h"
#include "sphere/simulation/random_field.h"
#include "sphere/simulations.h"
#include "support/error_of.h"

namespace rondo::sphere::simulations {
namespace {

using test::error_of;
using testing::HasSubstr;

SIMULATE_ON_DEVICES(Surfaces, false);

Settings on(Settings settings, Geometry geometry) {
  settings.geometry = std::move(geometry);
  return settings;
}

Geometry shape_of(const std::string& body) {
  return Geometry({"shape.m", "function [gx, gy, gz] = shape(theta, phi)\n" + body + "\nend\n"});
}

Model taking_every_term() {
  return stepping("gx, gy, gz, p1, p2, q2, r, dp1, dq2, jinv, jhat, Vtx, Vty, Vtz, Vpx, Vpy, Vpz", "U = U;");
}

TEST(RandomField, HasTheValuesOfTuringSurface) {
  const std::vector<float> points = {-1.5, 0.25, 1.5, 0.5, 0.5, -1, 0.125, 1, 0, 0.625, -0.25, -0.5};
  EXPECT_THAT(random_plane_waves(points, 0.5, 7),
              testing::Pointwise(testing::FloatNear(1e-6F), std::vector<float>{-0.631900514F, -0.295505957F,
                                                                               0.345862615F, -1.898733411F}));
}

TEST(RandomField, RefusesImpossibleWavelengths) {
  const std::vector<float> points = {-1, 1, -1, 1, -1, 1};
  for (const double wavelength : {0.0, -1.0, std::nan(""), HUGE_VAL})
    EXPECT_THAT(error_of([&] { random_plane_waves(points, wavelength, 1); }), HasSubstr("must be positive"));
  for (const double wavelength : {1e-3, 1e-320})
    EXPECT_THAT(error_of([&] { random_plane_waves(points, wavelength, 1); }), HasSubstr("too short"));
}

TEST_P(Surfaces, RandomFieldHasUnitVarianceAndIsSmooth) {
  const Arguments arguments = make_arguments(example("allen_cahn_surface"), at(31));
  const Tensor f = arguments.random_field(0.5);
  EXPECT_NEAR(area_mean(arguments.grid, f * f).item(), 1, 0.3);
  EXPECT_LT(largest_difference(synth(arguments.grid, analys(arguments.grid, f)), f), 1e-4);
}

TEST_P(Surfaces, EllipsoidHasItsAnalyticMetric) {
  const Arguments arguments = make_arguments(taking_every_term(), on(at(15), shape("ellipsoid")));
  const Grid& grid = arguments.grid;
  std::map<std::string, std::vector<float>> got;
  for (const auto& [name, field] : arguments.fields) got[name] = field.to_vector();
  for (int64_t i = 0; i < grid.npts(); ++i) {
    const double theta = grid.theta()[i / grid.nphi()];
    const double phi =
        2 * std::numbers::pi * static_cast<double>(i % grid.nphi()) / static_cast<double>(grid.nphi());
    const double s = std::sin(theta), c = std::cos(theta);
    const std::array south = {1.5 * c * std::cos(phi), c * std::sin(phi), -0.6 * s};
    const std::array east = {-1.5 * s * std::sin(phi), s * std::cos(phi), 0.0};
    const auto along = [&](const std::string& vector, const std::array<double, 3>& t) {
      return got[vector + "x"][i] * t[0] + got[vector + "y"][i] * t[1] + got[vector + "z"][i] * t[2];
    };
    // The first fundamental form.
    const double e = south[0] * south[0] + south[1] * south[1] + south[2] * south[2];
    const double f = south[0] * east[0] + south[1] * east[1];
    const double g = east[0] * east[0] + east[1] * east[1];
    const double area = std::sqrt(e * g - f * f);
    const std::map<std::string, double> expected = {{"gx", 1.5 * s * std::cos(phi)},
                                                    {"gy", s * std::sin(phi)},
                                                    {"gz", 0.6 * c},
                                                    {"p1", g / (s * area)},
                                                    {"p2", -f / area},
                                                    {"q2", s * e / area},
                                                    {"dp1", g / (s * area) - 1},
                                                    {"dq2", s * e / area - 1},
                                                    {"r", 1 / (s * area)},
                                                    {"jinv", s / area}};
    for (const auto& [name, value] : expected)
      ASSERT_NEAR(got[name][i], value, 1e-4 * std::max(1.0, std::abs(value))) << name << " at " << i;
    ASSERT_NEAR(along("Vt", south), 1, 1e-4);
    ASSERT_NEAR(along("Vt", east), 0, 1e-4);
    ASSERT_NEAR(along("Vp", south) * s, 0, 1e-4);
    ASSERT_NEAR(along("Vp", east), 1, 1e-4);
  }
  // Lengths are stretched by 0.6 to 1.5, though not at a point of the grid.
  EXPECT_NEAR(arguments.scalars.at("jhat").item(), 2 / (1 / (0.6 * 0.6) + 1 / (1.5 * 1.5)), 0.005);
}

TEST_P(Surfaces, DefaultIsTheExactSphere) {
  const Arguments arguments = make_arguments(taking_every_term(), at(15));
  for (const char* name : {"dp1", "p2", "dq2"}) EXPECT_LT(amax(abs(arguments.fields.at(name))).item(), 1e-12);
  EXPECT_EQ(amax(abs(arguments.fields.at("jinv") - 1)).item(), 0);
  EXPECT_EQ(arguments.scalars.at("jhat").item(), 1);
  const Tensor points = Simulation(example("allen_cahn"), at(15)).points();
  EXPECT_EQ(largest_difference(points.select(0, 1), arguments.fields.at("gy")), 0);
}

TEST_P(Surfaces, IterationsChangeNothingOnTheSphere) {
  for (const char* name : {"schnakenberg_surface", "brusselator_surface", "allen_cahn_surface"}) {
    Simulation plain(example(name), on(at(31, {{"niter", 0}}), shape("sphere")));
    Simulation corrected(example(name), on(at(31), shape("sphere")));
    plain.run(20);
    corrected.run(20);
    EXPECT_LT(largest_difference(plain.state("U"), corrected.state("U")), 2e-5) << name;
  }
}

TEST_P(Surfaces, LargerSphereDiffusesMoreSlowly) {
  for (const std::string name : {"schnakenberg", "brusselator"}) {
    const Values twice = {{"ax", 2}, {"ay", 2}, {"az", 2}, {"D1", 4e-3}, {"D2", 4e-2}, {"niter", 2}};
    Simulation surface(example(name + "_surface"), on(at(15, twice), shape("ellipsoid")));
    Simulation sphere(example(name), at(15, {{"D1", 1e-3}, {"D2", 1e-2}}));
    sphere.restore(surface.snapshot());
    surface.run(20);
    sphere.run(20);
    for (const char* state : {"U", "V"})
      EXPECT_LT(largest_difference(surface.state(state), sphere.state(state)), 2e-5) << name;
  }
}

// The unit sphere with a twisted and stretched grid has every metric term, and the sphere's eigenfunctions.
TEST_P(Surfaces, SolveConvergesToTheSurfacesLaplacian) {
  const Geometry twisted = shape_of(
      "a = theta + 0.15 * sin(theta); b = phi + 0.4 * cos(theta);\n"
      "gx = sin(a) .* cos(b); gy = sin(a) .* sin(b); gz = cos(a);");
  const auto error_with = [&](double iterations) {
    const double eps2 = 0.5, dt = 0.1, size = 1e-4;  // Too small for the cubic term to matter.
    Simulation simulation(example("allen_cahn_surface"),
                          on(at(21, {{"eps2", eps2}, {"dt", dt}, {"niter", iterations}}), twisted));
    const Tensor points = simulation.points();
    const Tensor harmonic = analys(simulation.grid(), points.select(0, 0) * points.select(0, 2));
    Snapshot start = simulation.snapshot();
    start.states["U"] = (size * harmonic).to_vector();
    simulation.restore(start);
    simulation.run(1);
    return largest_difference(simulation.state("U") / size, harmonic * ((1 + dt) / (1 + 6 * dt * eps2)));
  };
  EXPECT_GT(error_with(0), 5e-3);
  EXPECT_LT(error_with(8), 1e-5);
}

TEST_P(Surfaces, EveryShapeCarriesAPattern) {
  for (const char* name : {"ellipsoid", "peanut", "bumpy", "blob"}) {
    Simulation simulation(example("allen_cahn_surface"),
                          on(at(31, {{"eps2", 5e-3}, {"dt", 0.2}, {"niter", 4}}), shape(name)));
    simulation.run(60);
    EXPECT_NEAR(simulation.statistics("u").min, -1, 0.15) << name;
    EXPECT_NEAR(simulation.statistics("u").max, 1, 0.15) << name;
  }
}

TEST_P(Surfaces, ShapeChangesDuringARun) {
  const Model model = example("allen_cahn_surface");
  Simulation changed(model, on(at(15, {{"niter", 2}}), shape("ellipsoid")));
  Simulation direct(model, on(at(15, {{"niter", 2}, {"az", 1.2}}), shape("ellipsoid")));
  changed.run(3);
  direct.restore(changed.snapshot());
  changed.set("az", 1.2);
  EXPECT_NE(error_of([&] { changed.set("ax", 3e38); }), "");
  EXPECT_EQ(changed.settings().values, direct.settings().values);
  changed.run(5);
  direct.run(5);
  EXPECT_EQ(changed.snapshot().states, direct.snapshot().states);
  EXPECT_EQ(changed.points().to_vector(), direct.points().to_vector());
}

TEST_P(Surfaces, BadShapesAreRefused) {
  const auto error_on = [](const Geometry& geometry) {
    return error_of([&] { Simulation(example("allen_cahn_surface"), on(at(15), geometry)); });
  };
  EXPECT_THAT(error_on(shape_of("gx = cos(theta); gy = 0 * phi; gz = gy;")),
              HasSubstr("shape.m: the surface has no area at theta"));
  EXPECT_THAT(error_on(shape_of("gx = 1e300 * theta; gy = phi; gz = phi;")), HasSubstr("not finite"));
  const Geometry clashing({"clash.m",
                           "%#param dt = 1\nfunction [gx, gy, gz] = shape(theta, phi, dt)\n"
                           "gx = dt * theta; gy = phi; gz = phi;\nend\n"});
  EXPECT_THAT(error_on(clashing), HasSubstr("both have a parameter 'dt'"));
}

}  // namespace
}  // namespace rondo::sphere::simulations
