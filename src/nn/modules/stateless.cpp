#include "nn/modules/parameters.h"
#include "rondo/nn.h"

namespace rondo::nn {

Dropout::Dropout(double p) : p_(checked_chance("Dropout", p)) {}

Identity::Identity() : Lambda([](const Tensor& x) { return x; }) {}
Flatten::Flatten(int start_dim, int end_dim)
    : Lambda([=](const Tensor& x) { return x.flatten(start_dim, end_dim); }) {}

ReLU::ReLU() : Lambda([](const Tensor& x) { return relu(x); }) {}
LeakyReLU::LeakyReLU(double negative_slope)
    : Lambda([=](const Tensor& x) { return leaky_relu(x, negative_slope); }) {}
ELU::ELU(double alpha) : Lambda([=](const Tensor& x) { return elu(x, alpha); }) {}
GELU::GELU(Gelu form) : Lambda([=](const Tensor& x) { return gelu(x, form); }) {}
SiLU::SiLU() : Lambda([](const Tensor& x) { return silu(x); }) {}
Mish::Mish() : Lambda([](const Tensor& x) { return mish(x); }) {}
Sigmoid::Sigmoid() : Lambda([](const Tensor& x) { return sigmoid(x); }) {}
Tanh::Tanh() : Lambda([](const Tensor& x) { return tanh(x); }) {}
Softplus::Softplus(double beta, double threshold)
    : Lambda([=](const Tensor& x) { return softplus(x, beta, threshold); }) {}
Hardshrink::Hardshrink(double lambda) : Lambda([=](const Tensor& x) { return hardshrink(x, lambda); }) {}
Hardsigmoid::Hardsigmoid() : Lambda([](const Tensor& x) { return hardsigmoid(x); }) {}
Hardswish::Hardswish() : Lambda([](const Tensor& x) { return hardswish(x); }) {}
Softmax::Softmax(int dim) : Lambda([=](const Tensor& x) { return softmax(x, dim); }) {}
LogSoftmax::LogSoftmax(int dim) : Lambda([=](const Tensor& x) { return log_softmax(x, dim); }) {}

MaxPool1d::MaxPool1d(int64_t size) : MaxPool1d(MaxPoolOptions{.kernel_size = {size}}) {}
MaxPool1d::MaxPool1d(const MaxPoolOptions& options)
    : Lambda([=](const Tensor& x) { return max_pool1d(x, options); }) {}
MaxPool2d::MaxPool2d(int64_t size) : MaxPool2d(MaxPoolOptions{.kernel_size = {size}}) {}
MaxPool2d::MaxPool2d(const MaxPoolOptions& options)
    : Lambda([=](const Tensor& x) { return max_pool2d(x, options); }) {}
AvgPool1d::AvgPool1d(int64_t size) : AvgPool1d(AvgPoolOptions{.kernel_size = {size}}) {}
AvgPool1d::AvgPool1d(const AvgPoolOptions& options)
    : Lambda([=](const Tensor& x) { return avg_pool1d(x, options); }) {}
AvgPool2d::AvgPool2d(int64_t size) : AvgPool2d(AvgPoolOptions{.kernel_size = {size}}) {}
AvgPool2d::AvgPool2d(const AvgPoolOptions& options)
    : Lambda([=](const Tensor& x) { return avg_pool2d(x, options); }) {}

AdaptiveMaxPool1d::AdaptiveMaxPool1d(int64_t length)
    : Lambda([=](const Tensor& x) { return adaptive_max_pool1d(x, {length}); }) {}
AdaptiveMaxPool2d::AdaptiveMaxPool2d(int64_t height, int64_t width)
    : Lambda([=](const Tensor& x) {
        return adaptive_max_pool2d(x, {height, width});
      }) {}
AdaptiveAvgPool1d::AdaptiveAvgPool1d(int64_t length)
    : Lambda([=](const Tensor& x) { return adaptive_avg_pool1d(x, {length}); }) {}
AdaptiveAvgPool2d::AdaptiveAvgPool2d(int64_t height, int64_t width)
    : Lambda([=](const Tensor& x) {
        return adaptive_avg_pool2d(x, {height, width});
      }) {}

}  // namespace rondo::nn
