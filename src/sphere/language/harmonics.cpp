#include <cmath>
#include <numbers>
#include <utility>

#include "base/fail.h"
#include "base/strings.h"
#include "sphere/language/budget.h"
#include "sphere/language/builtins.h"

namespace rondo::sphere::language {
namespace {

// Beyond about 1,900, the recurrence's first term underflows in f64 where it still matters.
constexpr int64_t kMostHostDegree = 1000;

enum class Space : uint8_t { Spectrum, Field };

const Arguments& model_of(const Invocation& call) {
  if (call.context.model == nullptr) fail("a geometry cannot use this; only a model can");
  return *call.context.model;
}

Tensor argument_in(Space space, const Invocation& call, const Value& x) {
  const Grid& grid = call.context.grid;
  const int64_t rows = space == Space::Field ? grid.npts() : 2;
  const int64_t columns = space == Space::Field ? 1 : grid.nlm();
  const Device& device = model_of(call).device;
  if (x.rows() != rows || x.columns() != columns)
    fail("expected {}, but found {}", Budget::size_text(rows, columns), x.size_text());
  return space == Space::Field ? field_tensor(grid, x, device) : x.floats(device);
}

// Takes any number of arguments, and has an output for each. The planner joins them again.
Builtin transform_of(Tensor (*transform)(const Grid&, const Tensor&), Space from, Space to) {
  const auto run = [=](const Invocation& call) {
    if (call.outputs != call.size())
      fail("expected an output for each of the {} arguments, but found {}", call.size(), call.outputs);
    List results;
    for (const Value& x : call.arguments) {
      const Tensor y = transform(call.context.grid, argument_in(from, call, x));
      results.push_back(to == Space::Field ? field_value(call.context.grid, y) : Value(y));
    }
    return results;
  };
  return {1, Builtin::kAny, run};
}

Value mean_over_area(const Invocation& call) {
  const Tensor mean = area_mean(call.context.grid, argument_in(Space::Field, call, call[0]));
  return Value(mean.reshape(with_last_axes(mean, 0, {1, 1})));
}

double wavelength_of(const Value& argument) {
  const double wavelength = argument.number("the wavelength");
  if (!(wavelength > 0)) fail("the wavelength must be positive, but is {}", wavelength);
  return wavelength;
}

Value random_field_on_surface(const Invocation& call) {
  const Arguments& model = model_of(call);
  const double wavelength = wavelength_of(call[0]);
  for (size_t axis = 0; axis < 3; ++axis) {
    const auto given = call.context.inputs.find(std::string{'g', "xyz"[axis]});
    if (given == call.context.inputs.end() || !call[1 + axis].is_same_tensor(given->second))
      fail("expected the surface's own gx, gy and gz after the wavelength");
  }
  if (!model.random_field) fail("this run has no source of random fields");
  return field_value(call.context.grid, model.random_field(wavelength));
}

// Element l * (l + 1) / 2 + m is the function of degree l and order m at x, without the Condon-Shortley
// phase. The integral of its square over [-1, 1] is 1.
std::vector<double> normalized_legendre(int64_t degree, double x) {
  std::vector<double> table = Value::allocate((degree + 1) * (degree + 2) / 2, 1);
  double diagonal = std::sqrt(0.5);
  for (int64_t m = 0; m <= degree; ++m) {
    const auto order = static_cast<double>(m);
    double previous = 0, current = diagonal, ratio = 0;
    for (int64_t l = m; l <= degree; ++l) {
      table[l * (l + 1) / 2 + m] = current;
      const auto next = static_cast<double>(l + 1);
      const double next_ratio = std::sqrt((next * next - order * order) / (4 * next * next - 1));
      previous = std::exchange(current, (x * current - ratio * previous) / next_ratio);
      ratio = next_ratio;
    }
    diagonal *= std::sqrt((1 - x) * (1 + x) * (2 * order + 3) / (2 * order + 2));
  }
  return table;
}

Value legendre_functions(const Invocation& call) {
  const int64_t degree = call[0].integer("the degree");
  if (degree < 0 || degree > kMostHostDegree) fail("expected a degree from 0 to {}", kMostHostDegree);
  const Value& x = call[1].constant("the argument");
  if (!x.is_vector()) fail("expected a vector, but found {}", x.size_text());
  const std::string form = call.size() > 2 ? call[2].text("the normalisation") : "unnorm";
  if (form != "unnorm" && form != "norm" && form != "sch") fail("expected 'unnorm', 'norm' or 'sch'");

  const auto n = static_cast<double>(degree);
  std::vector<double> result = Value::allocate(degree + 1, x.size());
  std::vector<double> table;
  for (int64_t i = 0; i < x.size(); ++i) {
    if (!(std::abs(x[i]) <= 1)) fail("expected values from -1 to 1, but found {}", x[i]);
    if (i == 0 || x[i] != x[i - 1]) table = normalized_legendre(degree, x[i]);
    double scale = form == "norm" ? 1 : 1 / std::sqrt(n + 0.5);
    for (int64_t m = 0; m <= degree; ++m) {
      result[i * (degree + 1) + m] = scale * table[degree * (degree + 1) / 2 + m];
      if (form == "unnorm") scale *= -std::sqrt(static_cast<double>((degree + m + 1) * (degree - m)));
      if (form == "sch" && m == 0) scale *= std::numbers::sqrt2;
    }
  }
  return {degree + 1, x.size(), std::move(result)};
}

// A sum of the real harmonics up to degree 2 pi / wavelength, or of that degree alone, with variance 1. The
// draws go by degree, and within it from the sine of the highest order to its cosine.
Value random_function_on_sphere(const Invocation& call) {
  constexpr double kPi = std::numbers::pi;
  const double highest = std::floor(2 * kPi / wavelength_of(call[0]));
  if (highest > kMostHostDegree) fail("this wavelength needs degrees past the limit of {}", kMostHostDegree);
  const auto degree = static_cast<int64_t>(highest);
  const std::string kind = call.size() > 3 ? ascii_lower(call[3].text("the kind")) : "white";
  if (!kind.starts_with('m') && !kind.starts_with('w')) fail("expected 'white' or 'monochromatic'");
  const int64_t lowest = kind.starts_with('m') ? degree : 0;
  const Value& theta = call[1].constant("theta");
  const Value& phi = call[2].constant("phi");
  if (theta.rows() != phi.rows() || theta.columns() != phi.columns())
    fail("expected angles of one size, but found {} and {}", theta.size_text(), phi.size_text());
  if (!call.context.random) fail("in step, this needs rng(seed) before it, and is the same in each step");

  std::vector<double> draws = Value::allocate((degree + 1) * (degree + 1) - lowest * lowest, 1);
  const double deviation = std::sqrt(4 * kPi / static_cast<double>(draws.size()));
  for (double& draw : draws) draw = deviation * call.context.random->normal();

  Budget::count_elements(theta.size() * (degree + 1));
  std::vector<double> f = Value::allocate(theta.rows(), theta.columns());
  std::vector<double> cosines(degree + 1), sines(degree + 1);  // The Fourier series along one latitude.
  for (int64_t i = 0; i < theta.size(); ++i) {
    if (i == 0 || theta[i] != theta[i - 1]) {
      const std::vector<double> table = normalized_legendre(degree, std::cos(theta[i]));
      for (int64_t m = 0; m <= degree; ++m) {
        const double factor = (m % 2 == 0 ? 1 : -1) / std::sqrt(m == 0 ? 2 * kPi : kPi);
        cosines[m] = sines[m] = 0;
        for (int64_t l = std::max(m, lowest); l <= degree; ++l) {
          const int64_t middle = l * (l + 1) - lowest * lowest;
          cosines[m] += factor * table[l * (l + 1) / 2 + m] * draws[middle + m];
          sines[m] += factor * table[l * (l + 1) / 2 + m] * draws[middle - m];
        }
      }
    }
    const double turn_cos = std::cos(phi[i]), turn_sin = std::sin(phi[i]);
    double c = 1, s = 0;
    for (int64_t m = 0; m <= degree; ++m) {
      f[i] += cosines[m] * c + sines[m] * s;
      s = s * turn_cos + std::exchange(c, c * turn_cos - s * turn_sin) * turn_sin;
    }
  }
  return {theta.rows(), theta.columns(), std::move(f)};
}

}  // namespace

Value field_value(const Grid& grid, const Tensor& field) {
  const Tensor whole = field.expand(with_last_axes(field, 2, {grid.nlat(), grid.nphi()}));
  return Value(whole.reshape(with_last_axes(field, 2, {1, grid.npts()})));
}

Tensor field_tensor(const Grid& grid, const Value& value, const Device& device) {
  return value.reshaped(grid.nphi(), grid.nlat()).floats(device);
}

void add_harmonics(Builtins& builtins) {
  builtins["synth"] = transform_of(synth, Space::Spectrum, Space::Field);
  builtins["analys"] = transform_of(analys, Space::Field, Space::Spectrum);
  builtins["dphic"] = transform_of(dphic, Space::Spectrum, Space::Spectrum);
  builtins["dthetac"] = transform_of(dthetac, Space::Spectrum, Space::Spectrum);
  builtins["dphi"] = transform_of(dphi, Space::Spectrum, Space::Field);
  builtins["dtheta"] = transform_of(dtheta, Space::Spectrum, Space::Field);
  builtins["dphig"] = transform_of(dphig, Space::Field, Space::Field);
  builtins["area_mean"] = {1, 1, one_result(mean_over_area)};
  builtins["randnfun3"] = {4, 4, one_result(random_field_on_surface), 0b1};
  builtins["randnfunsphere"] = {3, 4, one_result(random_function_on_sphere), Builtin::kAll};
  builtins["legendre"] = {2, 3, one_result(legendre_functions), Builtin::kAll};
}

}  // namespace rondo::sphere::language
