#include "nn/modules/parameters.h"
#include "rondo/nn.h"

namespace rondo::nn {

BatchNorm::BatchNorm(int axes, int64_t num_features, const BatchNormOptions& options)
    : axes_(axes), options_(options) {
  if (options.affine) {
    weight = trainable(ones({num_features}));
    bias = trainable(zeros({num_features}));
  }
  if (options.track_running_stats) {
    running_mean = zeros({num_features});
    running_var = ones({num_features});
    num_batches_tracked = zeros({}, DType::I64);
  }
}

Tensor BatchNorm::forward(const Tensor& x) const {
  if (x.dim() != axes_ + 2 && !(axes_ == 1 && x.dim() == 2))
    fail("BatchNorm{}d: expected {} axes, got {}", axes_, axes_ == 1 ? "2 or 3" : "4", to_string(x.shape()));
  if (!running_mean.defined()) return batch_norm(x, {}, {}, weight, bias, true, 0, options_.eps);
  if (!is_training()) return batch_norm(x, running_mean, running_var, weight, bias, false, 0, options_.eps);
  const Operand momentum = options_.momentum ? Operand(*options_.momentum) : 1 / (num_batches_tracked + 1);
  Tensor y = batch_norm(x, running_mean, running_var, weight, bias, true, momentum, options_.eps);
  num_batches_tracked.add_(1);
  return y;
}

LayerNorm::LayerNorm(Shape normalized_shape, double eps, bool affine, bool has_bias)
    : shape_(std::move(normalized_shape)), eps_(eps) {
  if (affine) weight = trainable(ones(shape_));
  if (affine && has_bias) bias = trainable(zeros(shape_));
}

RMSNorm::RMSNorm(Shape normalized_shape, double eps, bool affine)
    : shape_(std::move(normalized_shape)), eps_(eps) {
  if (affine) weight = trainable(ones(shape_));
}

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels, double eps, bool affine)
    : groups_(checked_positive("GroupNorm", "num_groups", num_groups)), eps_(eps) {
  if (num_channels % num_groups != 0)
    fail("GroupNorm: {} groups do not divide {} channels", num_groups, num_channels);
  if (affine) {
    weight = trainable(ones({num_channels}));
    bias = trainable(zeros({num_channels}));
  }
}

Whitening::Whitening(int64_t num_features, double eps, double momentum) : eps_(eps), momentum_(momentum) {
  running_mean = zeros({num_features});
  running_var = ones({num_features});
}

}  // namespace rondo::nn
