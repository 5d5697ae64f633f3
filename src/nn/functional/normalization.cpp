#include <cmath>

#include "nn/functional/common.h"
#include "rondo/functional_extras.h"
#include "rondo/math.h"

namespace rondo {
namespace {

using namespace functional;

// Batch norm works on [batch, channels, pixels], and on one number for each channel as [channels, 1].

// An image of at least this many pixels is reduced by itself first, which reads memory in order and gives
// every multiprocessor work.
constexpr int64_t kLeastImage = 32;

Tensor channel_rows(const Tensor& x) { return x.transpose(0, 1).reshape({x.size(1), x.size(0) * x.size(2)}); }

Tensor channel_sum(const Tensor& x) {
  return sum(channel_rows(x.size(2) < kLeastImage ? x : sum(x, 2, true)), 1, true);
}

struct Moments {
  Tensor mean, variance;
};

Moments row_moments(const Tensor& x) {
  const Tensor centre = mean(x, -1, true);
  const Tensor deviation = x - centre;
  return {centre, mean(deviation * deviation, -1, true)};
}

// One pass over x: the variance is that within the images, plus that between their means.
Moments channel_moments(const Tensor& x) {
  if (x.size(2) < kLeastImage) return row_moments(channel_rows(x));
  const Moments within = row_moments(x);
  const Moments between = row_moments(channel_rows(within.mean));
  return {between.mean, between.variance + mean(channel_rows(within.variance), 1, true)};
}

Tensor per_channel(const Tensor& vector) { return vector.defined() ? widen(vector).unsqueeze(1) : vector; }

Tensor channel_gain(const Tensor& inverse_deviation, const Tensor& weight) {
  return weight.defined() ? inverse_deviation * per_channel(weight) : inverse_deviation;
}

Tensor standardize(const Tensor& x, const Tensor& centre, const Tensor& gain, const Tensor& bias) {
  const Tensor y = (widen(x) - centre) * gain;
  return (bias.defined() ? y + per_channel(bias) : y).to(x.dtype());
}

// `moments` are those of x, without a record.
Tensor standardize_batch(const Tensor& x, const Moments& moments, const Tensor& weight, const Tensor& bias,
                         double epsilon) {
  const Tensor inverse_deviation = rsqrt(moments.variance + epsilon);
  const auto forward = [&] {
    return std::vector{standardize(x, moments.mean, channel_gain(inverse_deviation, weight), bias)};
  };
  const auto rule = [=](const Backward& pass) -> std::vector<Tensor> {
    const Tensor input = widen(pass.inputs[0]);
    const Tensor gradient = widen(pass.gradients[0]);
    Tensor centre = moments.mean;
    Tensor inverse = inverse_deviation;
    // A gradient of this gradient must see how the statistics depend on the input.
    if (is_grad_enabled()) {
      const Moments again = channel_moments(input);
      centre = again.mean;
      inverse = rsqrt(again.variance + epsilon);
    }
    const Tensor deviation = input - centre;
    const Tensor of_bias = channel_sum(gradient);
    const Tensor of_weight = channel_sum(gradient * deviation) * inverse;
    const double share = 1 / static_cast<double>(input.size(0) * input.size(2));
    const Tensor explained = of_bias * share + deviation * (of_weight * inverse * share);
    return {pass.needed[0] ? (gradient - explained) * channel_gain(inverse, pass.inputs[1]) : Tensor(),
            pass.needed[1] ? of_weight.squeeze(1) : Tensor(), pass.needed[2] ? of_bias.squeeze(1) : Tensor()};
  };
  return custom_gradient("batch_norm", {x, weight, bias}, Saves::Inputs, forward, rule)[0];
}

void follow_batch(const Tensor& running, const Tensor& batch, const Operand& momentum) {
  const NoGrad no_grad;
  if (momentum.is_number()) {
    running.copy_((1 - momentum.number()) * widen(running) + momentum.number() * batch.squeeze(1));
  } else {
    const Tensor rate = widen(momentum.tensor()).reshape({});
    running.copy_((1 - rate) * widen(running) + rate * batch.squeeze(1));
  }
}

void check_epsilon(std::string_view op, double epsilon) {
  if (!(epsilon >= 0)) fail("{}: epsilon is {}, but must not be negative", op, epsilon);
}

void check_per_channel(std::string_view op, std::string_view what, const Tensor& vector, const Shape& input,
                       int64_t channels) {
  if (vector.defined() && vector.shape() != Shape{channels}) {
    fail("{}: an input {} needs {} [{}], got {}", op, to_string(input), what, channels,
         to_string(vector.shape()));
  }
}

// x is [batch, channels, pixels], and was given as `shape`.
Tensor normalize_channels(std::string_view op, const Tensor& x, const Shape& shape, const Moments& running,
                          const Tensor& weight, const Tensor& bias, bool training, const Operand& momentum,
                          double epsilon) {
  check_floats(op, {x}, {running.mean, running.variance, weight, bias, momentum.tensor()});
  check_per_channel(op, "running_mean", running.mean, shape, x.size(1));
  check_per_channel(op, "running_var", running.variance, shape, x.size(1));
  check_per_channel(op, "a weight", weight, shape, x.size(1));
  check_per_channel(op, "a bias", bias, shape, x.size(1));
  check_epsilon(op, epsilon);
  if (!momentum.is_number() && momentum.tensor().numel() != 1)
    fail("{}: expected one momentum, got {}", op, to_string(momentum.tensor().shape()));
  if (running.mean.defined() != running.variance.defined() || (!training && !running.mean.defined()))
    fail("{}: expected running_mean and running_var{}", op, training ? ", or neither" : ", unless training");

  if (!training) {
    const Tensor gain = channel_gain(rsqrt(per_channel(running.variance) + epsilon), weight);
    return standardize(x, per_channel(running.mean), gain, bias).reshape(shape);
  }
  const auto count = static_cast<double>(x.size(0) * x.size(2));
  if (count == 1)
    fail("{}: training needs more than one value for each channel, got {}", op, to_string(shape));
  if (count == 0) {
    const Tensor gain = channel_gain(ones({x.size(1), 1}, DType::F32, x.device()), weight);
    return standardize(x, gain, gain, bias).reshape(shape);
  }
  const Moments moments = channel_moments(widen(x.detach()));
  if (running.mean.defined()) {
    follow_batch(running.mean, moments.mean, momentum);
    follow_batch(running.variance, moments.variance * (count / (count - 1)), momentum);
  }
  return standardize_batch(x, moments, weight, bias, epsilon).reshape(shape);
}

// x with the normalised axes as one.
Tensor normalized_rows(std::string_view op, const Tensor& x, const Shape& normalized_shape,
                       const Tensor& weight, const Tensor& bias, double epsilon) {
  check_floats(op, {x}, {weight, bias});
  check_epsilon(op, epsilon);
  const int axes = static_cast<int>(normalized_shape.size());
  if (axes == 0 || axes > x.dim() || ending_in(x.shape(), axes, normalized_shape) != x.shape())
    fail("{}: shape {} does not end in {}", op, to_string(x.shape()), to_string(normalized_shape));
  check_shape(op, "the weight", weight, normalized_shape);
  check_shape(op, "the bias", bias, normalized_shape);
  return axes == 1 ? x : x.flatten(-axes);
}

Tensor as_row(const Tensor& x) { return x.dim() > 1 ? x.flatten() : x; }

Tensor unit_along(const Tensor& x, double p, int axis, double epsilon) {
  return x / maximum(vector_norm(x, p, Axes{axis}, true), epsilon);
}

}  // namespace

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, bool training, const Operand& momentum,
                  double epsilon) {
  check_rank("batch_norm", x, 2, kAnyRank, "[batch, channels, ...]");
  const Tensor images = x.dim() == 2 ? x.unsqueeze(2) : x.flatten(2);
  return normalize_channels("batch_norm", images, x.shape(), {running_mean, running_var}, weight, bias,
                            training, momentum, epsilon);
}

Tensor whiten(const Tensor& x, const Tensor& running_mean, const Tensor& running_var, bool training,
              const Operand& momentum, double epsilon) {
  check_rank("whiten", x, 1, kAnyRank, "[..., features]");
  const Tensor samples = x.reshape({numel(ending_in(x.shape(), 1, {})), x.size(-1), 1});
  return normalize_channels("whiten", samples, x.shape(), {running_mean, running_var}, {}, {}, training,
                            momentum, epsilon);
}

Tensor group_norm(const Tensor& x, int64_t groups, const Tensor& weight, const Tensor& bias, double epsilon) {
  constexpr std::string_view kOp = "group_norm";
  check_floats(kOp, {x}, {weight, bias});
  check_rank(kOp, x, 2, kAnyRank, "[batch, channels, ...]");
  if (groups < 1 || x.size(1) % groups != 0)
    fail("{}: the channels of {} do not make {} groups", kOp, to_string(x.shape()), groups);
  check_per_channel(kOp, "a weight", weight, x.shape(), x.size(1));
  check_per_channel(kOp, "a bias", bias, x.shape(), x.size(1));
  check_epsilon(kOp, epsilon);
  const int64_t width = numel({x.shape().begin() + 1, x.shape().end()}) / groups;
  const Tensor rows = widen(x).reshape({x.size(0), groups, width});
  Tensor y = layer_norm(rows, {}, {}, static_cast<float>(epsilon)).reshape(x.shape());
  if (weight.defined()) y = y * along_axis(weight, 1, x.dim());
  if (bias.defined()) y = y + along_axis(bias, 1, x.dim());
  return autocast_type() ? y : y.to(x.dtype());
}

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias,
                  double epsilon) {
  const Tensor rows = normalized_rows("layer_norm", x, normalized_shape, weight, bias, epsilon);
  const Tensor y = layer_norm(rows, as_row(weight), as_row(bias), static_cast<float>(epsilon));
  return y.dim() == x.dim() ? y : y.reshape(x.shape());
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, double epsilon) {
  const Tensor rows = normalized_rows("rms_norm", x, normalized_shape, weight, {}, epsilon);
  const Tensor y = rms_norm(rows, as_row(weight), static_cast<float>(epsilon));
  return y.dim() == x.dim() ? y : y.reshape(x.shape());
}

Tensor normalize(const Tensor& x, double p, int axis, double epsilon) {
  check_floats("normalize", {x});
  check_positive("normalize", "p", p);
  return unit_along(widen(x), p, check_axis("normalize", x, axis), epsilon).to(x.dtype());
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b, int axis, double epsilon) {
  constexpr std::string_view kOp = "cosine_similarity";
  check_floats(kOp, {a, b});
  const Shape shape = broadcast_shapes(kOp, a.shape(), b.shape());
  axis = check_axis(kOp, a.expand(shape), axis) - static_cast<int>(shape.size());
  // Only `axis` is broadcast before the lengths are taken, so that a vector's is taken once.
  const auto unit = [&](const Tensor& x) {
    Shape own(shape.size(), 1);
    own = ending_in(own, x.dim(), x.shape());
    own.end()[axis] = shape.end()[axis];
    return unit_along(widen(x).expand(own), 2, axis, epsilon);
  };
  return sum(unit(a) * unit(b), axis).to(promote(kOp, a.dtype(), b.dtype()));
}

}  // namespace rondo
