#include "nn/modules/parameters.h"
#include "rondo/nn.h"

namespace rondo::nn {

Linear::Linear(int64_t in_features, int64_t out_features, bool has_bias) {
  if (in_features < 0 || out_features < 0)
    fail("Linear: there cannot be {} inputs and {} outputs", in_features, out_features);
  weight = fan_uniform({out_features, in_features}, in_features);
  if (has_bias) bias = fan_uniform({out_features}, in_features);
}

Embedding::Embedding(int64_t num_embeddings, int64_t embedding_dim, std::optional<int64_t> padding_idx)
    : padding_idx_(padding_idx) {
  if (padding_idx && (*padding_idx < -num_embeddings || *padding_idx >= num_embeddings))
    fail("Embedding: padding_idx is {}, but there are {} embeddings", *padding_idx, num_embeddings);
  weight = init::normal_(empty({num_embeddings, embedding_dim}));
  if (padding_idx) weight.select(0, *padding_idx).fill_(0);
  weight.requires_grad_();
}

template <int kAxes>
Conv<kAxes>::Conv(int64_t in_channels, int64_t out_channels, const Shape& kernel_size, ConvOptions options,
                  bool has_bias)
    : options_(std::move(options)) {
  const char* layer = kAxes == 1 ? "Conv1d" : "Conv2d";
  const int64_t groups = checked_positive(layer, "groups", options_.groups);
  if (in_channels % groups != 0 || out_channels % groups != 0)
    fail("{}: {} groups do not divide {} and {} channels", layer, groups, in_channels, out_channels);
  if (kernel_size.size() != 1 && kernel_size.size() != kAxes)
    fail("{}: kernel_size {} does not fit {} axes", layer, to_string(kernel_size), kAxes);
  Shape shape = {out_channels, in_channels / groups};
  for (size_t axis = 0; axis < kAxes; ++axis)
    shape.push_back(checked_positive(layer, "kernel_size", kernel_size[axis % kernel_size.size()]));
  const int64_t fan = numel(Shape(shape.begin() + 1, shape.end()));
  weight = fan_uniform(shape, fan);
  if (has_bias) bias = fan_uniform({out_channels}, fan);
}

template <int kAxes>
Tensor Conv<kAxes>::forward(const Tensor& x) const {
  return (kAxes == 1 ? conv1d : conv2d)(x, weight, bias, options_);
}

template class Conv<1>;
template class Conv<2>;

MixtureOfExperts::MixtureOfExperts(int64_t width, int64_t num_experts, const RoutingOptions& options)
    : router(child("router",
                   Linear(width, checked_positive("MixtureOfExperts", "num_experts", num_experts), false))),
      options_(options) {
  if (options.top_k < 0 || options.top_k > num_experts)
    fail("MixtureOfExperts: top_k is {}, but there are {} experts", options.top_k, num_experts);
  experts = fan_uniform({num_experts, width, width}, width);
}

Tensor MixtureOfExperts::forward(const Tensor& x) const {
  RoutingOptions options = options_;
  options.gumbel = options.gumbel && is_training();
  return mixture_of_experts(x, route(router(x), options), experts);
}

}  // namespace rondo::nn
