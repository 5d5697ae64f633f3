#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/fail.h"
#include "base/parallel.h"
#include "rondo/autograd.h"
#include "rondo/module.h"
#include "rondo/ops.h"
#include "tensor/access.h"

namespace rondo::nn::init {
namespace {

Tensor filled_with(const Tensor& x, const Operand& values) {
  const NoGrad no_grad;
  return x.copy_(values);
}

// The inputs or outputs that meet in one unit. At least 1, so that an empty weight divides by no zero.
double fan_of(std::string_view op, const Tensor& weight, Fan mode) {
  if (weight.dim() < 2) fail("{}: a weight has two axes or more, but got {}", op, to_string(weight.shape()));
  const int64_t taps = numel(Shape(weight.shape().begin() + 2, weight.shape().end()));
  return static_cast<double>(std::max<int64_t>(weight.size(mode == Fan::In ? 1 : 0) * taps, 1));
}

double xavier_deviation(std::string_view op, const Tensor& weight, double gain) {
  return gain * std::sqrt(2 / (fan_of(op, weight, Fan::In) + fan_of(op, weight, Fan::Out)));
}

Tensor uniform_of_deviation(const Tensor& x, double deviation) {
  return uniform_(x, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

// The z that a standard normal variable falls below with chance p. Hastings' formula (Abramowitz and Stegun
// 26.2.23) is within 4.5e-4, and works from the nearer tail, so it keeps that far from the mean.
Tensor normal_quantile(const Tensor& p) {
  const Tensor t = sqrt(-2 * log(maximum(minimum(p, 1 - p), 1e-37)));
  const Tensor z =
      t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  // Near the mean, the series is better.
  const Tensor s = (p - 0.5) * std::sqrt(2 * std::numbers::pi);
  return where(abs(s) < 0.4, s * (1 + s * s * (1.0 / 6 + s * s * (7.0 / 120))), where(p < 0.5, -z, z));
}

}  // namespace

double calculate_gain(std::string_view nonlinearity, double negative_slope) {
  for (const std::string_view linear : {"linear", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
                                        "conv_transpose2d", "conv_transpose3d", "sigmoid"}) {
    if (nonlinearity == linear) return 1;
  }
  if (nonlinearity == "tanh") return 5.0 / 3;
  if (nonlinearity == "relu") return std::numbers::sqrt2;
  if (nonlinearity == "leaky_relu") return std::sqrt(2 / (1 + negative_slope * negative_slope));
  if (nonlinearity == "selu") return 0.75;
  fail("calculate_gain: no gain is known for '{}'", nonlinearity);
}

Tensor constant_(const Tensor& x, double value) { return filled_with(x, value); }

Tensor eye_(const Tensor& x) {
  if (x.dim() != 2) fail("eye_: expected a matrix, got {}", to_string(x.shape()));
  return filled_with(
      x, arange(x.size(0), DType::I32, x.device()).unsqueeze(1) == arange(x.size(1), DType::I32, x.device()));
}

Tensor uniform_(const Tensor& x, double low, double high) {
  check_float("uniform_", x);
  if (!(low <= high)) fail("uniform_: the range from {} to {} is empty", low, high);
  return filled_with(x, rand(x.shape(), x.device()) * (high - low) + low);
}

Tensor normal_(const Tensor& x, double mean, double std) {
  check_float("normal_", x);
  if (!(std >= 0)) fail("normal_: std is {}, but must not be negative", std);
  return filled_with(x, randn(x.shape(), x.device()) * std + mean);
}

Tensor trunc_normal_(const Tensor& x, double mean, double std, double low, double high) {
  check_float("trunc_normal_", x);
  if (!(std > 0)) fail("trunc_normal_: std is {}, but must be positive", std);
  if (!(low < high)) fail("trunc_normal_: the range from {} to {} is empty", low, high);
  // Small chances keep their digits and those near 1 do not, so a range above the mean is mirrored.
  const double scale = low > mean ? -std : std;
  const auto chance_below = [&](double bound) {
    return std::erfc((mean - bound) / scale / std::numbers::sqrt2) / 2;
  };
  // Half a step, lest a draw of zero reach an end that may be far out.
  const Tensor fraction = minimum(rand(x.shape(), x.device()) + 0x1p-25, 1 - 0x1p-24);
  const Tensor chance = chance_below(low) + fraction * (chance_below(high) - chance_below(low));
  return filled_with(x, clamp(normal_quantile(chance) * scale + mean, low, high));
}

Tensor xavier_uniform_(const Tensor& weight, double gain) {
  return uniform_of_deviation(weight, xavier_deviation("xavier_uniform_", weight, gain));
}

Tensor xavier_normal_(const Tensor& weight, double gain) {
  return normal_(weight, 0, xavier_deviation("xavier_normal_", weight, gain));
}

Tensor kaiming_uniform_(const Tensor& weight, double negative_slope, Fan mode,
                        std::string_view nonlinearity) {
  return uniform_of_deviation(weight, calculate_gain(nonlinearity, negative_slope) /
                                          std::sqrt(fan_of("kaiming_uniform_", weight, mode)));
}

Tensor kaiming_normal_(const Tensor& weight, double negative_slope, Fan mode, std::string_view nonlinearity) {
  return normal_(
      weight, 0,
      calculate_gain(nonlinearity, negative_slope) / std::sqrt(fan_of("kaiming_normal_", weight, mode)));
}

// Gram and Schmidt's method on normal vectors, which makes every orthonormal set equally likely.
Tensor orthogonal_(const Tensor& weight, double gain) {
  check_float("orthogonal_", weight);
  fan_of("orthogonal_", weight, Fan::In);
  if (weight.numel() == 0) return weight;
  const int64_t rows = weight.size(0);
  const int64_t count = std::min(rows, weight.numel() / rows);
  const int64_t length = weight.numel() / count;
  const std::vector<float> drawn = randn({count, length}, weight.device()).to_vector();
  std::vector<double> vectors(drawn.begin(), drawn.end());
  for (int64_t i = 0; i < count; ++i) {
    double* unit = &vectors[i * length];
    const double norm = std::sqrt(std::transform_reduce(unit, unit + length, unit, 0.0));
    for (int64_t k = 0; k < length; ++k) unit[k] /= norm;
    parallel_for(count - i - 1, [&](int64_t j) {
      double* later = unit + (j + 1) * length;
      const double overlap = std::transform_reduce(unit, unit + length, later, 0.0);
      for (int64_t k = 0; k < length; ++k) later[k] -= overlap * unit[k];
    });
  }
  const Tensor basis =
      tensor(std::vector<float>(vectors.begin(), vectors.end()), {count, length}, weight.device());
  return filled_with(weight, (count == rows ? basis : basis.transpose(0, 1)).reshape(weight.shape()) * gain);
}

}  // namespace rondo::nn::init
