#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "rondo/tensor.h"

// Spherical-harmonic transforms of real fields, in f32. The harmonics are orthonormal and have the
// Condon-Shortley phase, and only orders m >= 0 are stored: f = sum of Q(l, 0) Y(l, 0) + 2 Re sum of Q Y.
//
// A spectrum is [..., nlm, 2], with real and imaginary parts, and a field is [..., nlat, nphi]. Leading axes
// are a batch. All operations are differentiable, and `compile` joins independent ones into one kernel.
namespace rondo::sphere {

// Gauss-Legendre latitudes from north to south, and equally spaced longitudes from 0. Copies share the
// tables, which are made for a device on first use.
class Grid {
 public:
  static constexpr int64_t kMostLmax = 8191;

  // The smallest grid on which a polynomial of this degree in the fields is analysed without aliasing.
  explicit Grid(int64_t lmax, int64_t degree = 3);
  // `nlat` is even and above lmax, and `nphi` is above 2 * lmax.
  Grid(int64_t lmax, int64_t nlat, int64_t nphi);

  int64_t lmax() const { return lmax_; }
  int64_t nlat() const { return nlat_; }
  int64_t nphi() const { return nphi_; }
  int64_t npts() const { return nlat_ * nphi_; }
  int64_t nlm() const { return (lmax_ + 1) * (lmax_ + 2) / 2; }

  // The place of degree l and order m in a spectrum. The degrees of an order are neighbours.
  int64_t index(int64_t l, int64_t m) const;

  // For each latitude: its angle from the north pole, and its weight. The weights add up to 2.
  std::span<const double> theta() const;
  std::span<const double> weights() const;

  // The device memory that the tables take. Asking allocates nothing.
  int64_t table_bytes() const;

 private:
  class Tables;
  friend struct GridAccess;

  int64_t lmax_;
  int64_t nlat_;
  int64_t nphi_;
  std::shared_ptr<Tables> tables_;
};

// Spectrum to field. Imaginary parts at m = 0 are ignored.
Tensor synth(const Grid& grid, const Tensor& spectrum);
// Field to spectrum, by Gauss's quadrature.
Tensor analys(const Grid& grid, const Tensor& field);

// Spectrum to spectrum: d/dphi, and sin(theta) d/dtheta without its terms of degree lmax + 1.
Tensor dphic(const Grid& grid, const Tensor& spectrum);
Tensor dthetac(const Grid& grid, const Tensor& spectrum);
// Spectrum to field: synth of dphic, and synth of dthetac divided by sin(theta).
Tensor dphi(const Grid& grid, const Tensor& spectrum);
Tensor dtheta(const Grid& grid, const Tensor& spectrum);
// Field to field: d/dphi of the orders up to lmax - 3.
Tensor dphig(const Grid& grid, const Tensor& field);

// [nlm, 1]: l (l + 1), which is minus the Laplacian on the unit sphere.
Tensor lam(const Grid& grid, const Device& device = Device::get_default());
// [..., nlat, nphi] to [...]: the mean over the sphere's area.
Tensor area_mean(const Grid& grid, const Tensor& field);

}  // namespace rondo::sphere
