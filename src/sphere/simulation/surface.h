#pragma once

#include <map>
#include <string>
#include <vector>

#include "rondo/sphere_simulation.h"

namespace rondo::sphere {

// The terms of a surface's Laplacian, as docs/sphere-surfaces.md defines them.
struct Metric {
  std::map<std::string, Tensor> fields;
  double jhat = 1;
};

// A geometry without its degrees above lmax, or else the exact unit sphere.
class Surface {
 public:
  // The settings have a value for each of the geometry's parameters.
  Surface(Grid grid, const Settings& settings);

  // [3, nlat, nphi]
  std::vector<float> points() const;
  // [3, nlm, 2]
  Tensor spectra() const;

  static bool is_metric_term(const std::string& name);
  // With those of the fields that are named. Throws if the surface has no area at some point.
  Metric metric(const std::vector<std::string>& names) const;

 private:
  Grid grid_;
  Device device_;
  std::string name_;
  Tensor spectra_;  // Undefined for the unit sphere.
};

}  // namespace rondo::sphere
