#include "nn/functional/common.h"

namespace rondo {
namespace {

using namespace functional;

// One draw serves the last `shared_axes` axes. The gradient needs only the mask.
Tensor drop_at_random(std::string_view op, const Tensor& x, int shared_axes, double p, bool training) {
  check_floats(op, {x});
  check_fraction(op, "the probability", p);
  if (!training || p == 0) return x;
  const Tensor kept = rand(ending_in(x.shape(), shared_axes, Shape(shared_axes, 1)), x.device()) >= p;
  const double scale = p == 1 ? 0 : 1 / (1 - p);
  const auto mask = [=](const Tensor& y) { return std::vector{where(kept, y * scale, 0)}; };
  return custom_gradient(
      op, {x}, Saves::Nothing, [&] { return mask(x); },
      [=](const Backward& pass) { return mask(pass.gradients[0]); })[0];
}

}  // namespace

Tensor dropout(const Tensor& x, double p, bool training) {
  return drop_at_random("dropout", x, 0, p, training);
}

Tensor dropout1d(const Tensor& x, double p, bool training) {
  check_rank("dropout1d", x, 2, 3, "[batch, channels, length] or [channels, length]");
  return drop_at_random("dropout1d", x, 1, p, training);
}

// PyTorch reads three axes as a batch of signals, not as one image.
Tensor dropout2d(const Tensor& x, double p, bool training) {
  check_rank("dropout2d", x, 3, 4, "[batch, channels, height, width]");
  return drop_at_random("dropout2d", x, x.dim() - 2, p, training);
}

}  // namespace rondo
