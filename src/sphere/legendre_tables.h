#pragma once

#include <cstdint>
#include <span>
#include <vector>

// The constants of graph::Legendre, computed in f64.
namespace rondo::sphere {

struct Quadrature {
  std::vector<double> theta, weights;  // From north to south.
};

// For an even count.
Quadrature gauss_legendre(int64_t count);

// e(l) in  e(l) P(l, m) = cos(theta) P(l - 1, m) - e(l - 1) P(l - 2, m).
double coupling(int64_t l, int64_t m);

// `theta` and `weights` are those of the northern latitudes. Without weights, each is 1.
std::vector<float> legendre_latitudes(std::span<const double> theta, std::span<const double> weights);
std::vector<float> legendre_steps(int64_t lmax);
std::vector<float> legendre_seeds(int64_t lmax, std::span<const double> theta);

}  // namespace rondo::sphere
