#include "sphere/simulation/surface.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "base/fail.h"
#include "rondo/ops.h"
#include "sphere/language/signature.h"

namespace rondo::sphere {
namespace {

using Vector3 = std::array<double, 3>;

double inner_product(const Vector3& a, const Vector3& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

double longitude_at(const Grid& grid, int64_t point) {
  return 2 * std::numbers::pi * static_cast<double>(point % grid.nphi()) / static_cast<double>(grid.nphi());
}

double colatitude_at(const Grid& grid, int64_t point) { return grid.theta()[point / grid.nphi()]; }

// At one point of the embedding X. Unlike dX/dtheta, both are smooth at the poles.
struct Tangents {
  Vector3 a;  // sin(theta) dX/dtheta.
  Vector3 b;  // dX/dphi.
};

Tangents tangents_of_sphere(double theta, double phi) {
  const double s = std::sin(theta);
  const double c = std::cos(theta);
  const double x = s * std::cos(phi);
  const double y = s * std::sin(phi);
  return {{c * x, c * y, -s * s}, {-y, x, 0}};
}

using language::kMetricFields;

struct PointMetric {
  std::array<double, kMetricFields.size()> fields{};
  // The eigenvalues of the Laplacian's symbol relative to the sphere's: 1 / stretch^2 in two directions.
  double least = 0;
  double most = 0;
};

PointMetric metric_at(const Tangents& tangents, double sine) {
  const auto& [a, b] = tangents;
  const double aa = inner_product(a, a);
  const double ab = inner_product(a, b);
  const double bb = inner_product(b, b);
  const double r = 1 / std::sqrt(aa * bb - ab * ab);
  const double p1 = bb * r;
  const double p2 = -ab * r;
  const double q2 = aa * r;
  const double jinv = r * sine * sine;

  PointMetric metric{{p1, p2, q2, r, p1 - 1, q2 - 1, jinv}};
  for (size_t axis = 0; axis < 3; ++axis) {
    metric.fields[7 + axis] = sine * r * (p1 * a[axis] + p2 * b[axis]);
    metric.fields[10 + axis] = r * (p2 * a[axis] + q2 * b[axis]);
  }
  const double spread = std::hypot((p1 - q2) / 2, p2);
  metric.least = jinv * ((p1 + q2) / 2 - spread);
  metric.most = jinv * ((p1 + q2) / 2 + spread);
  return metric;
}

bool fits_f32(double value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

}  // namespace

Surface::Surface(Grid grid, const Settings& settings) : grid_(std::move(grid)), device_(settings.device) {
  if (!settings.geometry) return;
  name_ = settings.geometry->source().name;
  Values values;
  for (const Parameter& parameter : settings.geometry->parameters())
    values[parameter.name] = settings.values.at(parameter.name);
  const Geometry::Points given = settings.geometry->evaluate(grid_, values);

  std::vector<float> points;
  points.reserve(3 * grid_.npts());
  for (const std::vector<double>* coordinate : {&given.x, &given.y, &given.z}) {
    for (int64_t point = 0; point < grid_.npts(); ++point) {
      if (!fits_f32((*coordinate)[point])) {
        fail("{}: the surface is not finite at theta {:.4g}, phi {:.4g}", name_, colatitude_at(grid_, point),
             longitude_at(grid_, point));
      }
      points.push_back(static_cast<float>((*coordinate)[point]));
    }
  }
  spectra_ = analys(grid_, tensor(points, {3, grid_.nlat(), grid_.nphi()}, device_));
}

std::vector<float> Surface::points() const {
  if (spectra_.defined()) return synth(grid_, spectra_).to_vector();
  const int64_t count = grid_.npts();
  std::vector<float> points(3 * count);
  for (int64_t point = 0; point < count; ++point) {
    const double theta = colatitude_at(grid_, point);
    const double phi = longitude_at(grid_, point);
    points[point] = static_cast<float>(std::sin(theta) * std::cos(phi));
    points[count + point] = static_cast<float>(std::sin(theta) * std::sin(phi));
    points[2 * count + point] = static_cast<float>(std::cos(theta));
  }
  return points;
}

Tensor Surface::spectra() const {
  return spectra_.defined() ? spectra_
                            : analys(grid_, tensor(points(), {3, grid_.nlat(), grid_.nphi()}, device_));
}

bool Surface::is_metric_term(const std::string& name) {
  return name == "jhat" || language::is_metric_field(name);
}

Metric Surface::metric(const std::vector<std::string>& names) const {
  const int64_t count = grid_.npts();
  std::vector<float> a, b;
  if (spectra_.defined()) {
    a = synth(grid_, dthetac(grid_, spectra_)).to_vector();
    b = synth(grid_, dphic(grid_, spectra_)).to_vector();
  }
  const auto tangents_at = [&](int64_t point) -> Tangents {
    if (a.empty()) return tangents_of_sphere(colatitude_at(grid_, point), longitude_at(grid_, point));
    return {{a[point], a[count + point], a[2 * count + point]},
            {b[point], b[count + point], b[2 * count + point]}};
  };

  std::array<std::vector<float>, kMetricFields.size()> values;
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::ranges::count(names, kMetricFields[i]) > 0) values[i].resize(count);
  }
  double least = std::numeric_limits<double>::infinity();
  double most = 0;
  for (int64_t point = 0; point < count; ++point) {
    const double theta = colatitude_at(grid_, point);
    const PointMetric here = metric_at(tangents_at(point), std::sin(theta));
    if (!std::ranges::all_of(here.fields, fits_f32)) {
      fail("{}: the surface has no area at theta {:.4g}, phi {:.4g}, so it has no Laplacian", name_, theta,
           longitude_at(grid_, point));
    }
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i].empty()) values[i][point] = static_cast<float>(here.fields[i]);
    }
    least = std::min(least, here.least);
    most = std::max(most, here.most);
  }

  Metric metric{{}, 2 / (least + most)};
  for (size_t i = 0; i < values.size(); ++i) {
    if (!values[i].empty())
      metric.fields.emplace(kMetricFields[i], tensor(values[i], {grid_.nlat(), grid_.nphi()}, device_));
  }
  return metric;
}

}  // namespace rondo::sphere
