#include "sphere/simulation/random_field.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <numbers>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/parallel.h"
#include "sphere/normals.h"

namespace rondo::sphere {
namespace {

constexpr double kMostWaves = 1 << 23;  // In the cube of wavenumbers.
constexpr int64_t kWaveBlock = 32;      // Points that are summed together.

using WaveValues = std::array<double, kWaveBlock>;

// One side of the box, with the wavenumbers -n to n times `unit`.
struct WaveAxis {
  double origin = 0;
  double unit = 0;
  int64_t n = 0;

  int64_t size() const { return 2 * n + 1; }

  // The real basis of those waves: row n + j holds cos(j angle), and row n - j holds sin(j angle).
  std::vector<WaveValues> basis(std::span<const float> coordinates) const {
    std::vector<WaveValues> rows(size());
    for (size_t p = 0; p < coordinates.size(); ++p) {
      const std::complex<double> turn = std::polar(1.0, unit * (coordinates[p] - origin));
      std::complex<double> wave = 1;
      rows[n][p] = 1;
      for (int64_t j = 1; j <= n; ++j) {
        wave *= turn;
        rows[n + j][p] = wave.real();
        rows[n - j][p] = wave.imag();
      }
    }
    return rows;
  }

  struct Term {
    int64_t row;
    std::complex<double> factor;
  };

  // exp(i j angle) in that basis.
  std::array<Term, 2> terms(int64_t j) const {
    return {{{n + std::abs(j), 1}, {n - std::abs(j), {0, j > 0 ? 1.0 : j < 0 ? -1.0 : 0.0}}}};
  }
};

using WaveAxes = std::array<WaveAxis, 3>;

WaveAxes wave_axes(std::span<const float> points, double wavelength) {
  if (!(wavelength > 0) || std::isinf(wavelength))
    fail("randnfun3: the wavelength is {}, but must be positive and finite", wavelength);
  const size_t count = points.size() / 3;
  WaveAxes axes;
  double waves = 1;
  for (size_t axis = 0; axis < 3; ++axis) {
    const auto [low, high] = std::ranges::minmax(points.subspan(axis * count, count));
    // The period is at least a fifth longer than the box, so that opposite faces are unrelated.
    const double n = std::round(1.2 * (double{high} - low) / wavelength + 2);
    waves *= 2 * n + 1;
    if (!(waves <= kMostWaves)) {
      fail("randnfun3: a wavelength of {} is too short for this surface: it needs more than {:.0f} waves",
           wavelength, kMostWaves);
    }
    axes[axis] = {low, 2 * std::numbers::pi / (n * wavelength), static_cast<int64_t>(n)};
  }
  return axes;
}

// [z, y, x]: the weights of the products of the axes' bases. They fill the same ball as the waves do.
std::vector<double> draw_wave_weights(const WaveAxes& axes, uint32_t seed) {
  const auto& [x, y, z] = axes;
  const int64_t cube = x.size() * y.size() * z.size();
  XoshiroNormals random(seed);
  std::vector<double> parts(2 * cube);  // All real parts, then all imaginary ones.
  for (double& part : parts) part = random.normal();

  const auto share = [](int64_t j, const WaveAxis& axis) {
    return std::pow(static_cast<double>(j) / static_cast<double>(axis.n), 2);
  };
  std::vector<double> weights(cube);
  double kept = 0;
  for (int64_t i = 0; i < cube; ++i) {
    const int64_t jx = i % x.size() - x.n;
    const int64_t jy = i / x.size() % y.size() - y.n;
    const int64_t jz = i / (x.size() * y.size()) - z.n;
    if (share(jx, x) + share(jy, y) + share(jz, z) > 1) continue;
    ++kept;
    const std::complex<double> amplitude(parts[i], parts[cube + i]);
    for (const WaveAxis::Term& c : z.terms(jz)) {
      for (const WaveAxis::Term& b : y.terms(jy)) {
        for (const WaveAxis::Term& a : x.terms(jx)) {
          weights[(c.row * y.size() + b.row) * x.size() + a.row] +=
              (amplitude * a.factor * b.factor * c.factor).real();
        }
      }
    }
  }
  for (double& weight : weights) weight /= std::sqrt(kept);
  return weights;
}

WaveValues sum_waves(const double* weight, const std::array<std::vector<WaveValues>, 3>& bases) {
  WaveValues total{};
  for (const WaveValues& z : bases[2]) {
    for (const WaveValues& y : bases[1]) {
      WaveValues line{};
      for (const WaveValues& x : bases[0]) {
        const double factor = *weight++;
        if (factor == 0) continue;
        for (int64_t p = 0; p < kWaveBlock; ++p) line[p] += factor * x[p];
      }
      for (int64_t p = 0; p < kWaveBlock; ++p) total[p] += line[p] * y[p] * z[p];
    }
  }
  return total;
}

}  // namespace

std::vector<float> random_plane_waves(std::span<const float> points, double wavelength, uint32_t seed) {
  const WaveAxes axes = wave_axes(points, wavelength);
  const std::vector<double> weights = draw_wave_weights(axes, seed);
  const int64_t count = std::ssize(points) / 3;
  std::vector<float> field(count);
  parallel_for(ceil_div(count, kWaveBlock), [&](int64_t block) {
    const int64_t first = block * kWaveBlock;
    const int64_t size = std::min(kWaveBlock, count - first);
    std::array<std::vector<WaveValues>, 3> bases;
    for (int64_t axis = 0; axis < 3; ++axis)
      bases[axis] = axes[axis].basis(points.subspan(axis * count + first, size));
    const WaveValues total = sum_waves(weights.data(), bases);
    for (int64_t p = 0; p < size; ++p) field[first + p] = static_cast<float>(total[p]);
  });
  return field;
}

}  // namespace rondo::sphere
