// The forward pass of a 784-256-10 classifier, compiled once and called on several batches.
#include <rondo/rondo.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <vector>

namespace {

using rondo::Tensor;

constexpr int64_t kBatch = 32;

struct Dense {
  Dense(int64_t inputs, int64_t outputs)
      : weight(rondo::randn({outputs, inputs}) / std::sqrt(inputs)), bias(0.1 * rondo::randn({outputs})) {}

  Tensor operator()(const Tensor& x) const { return rondo::linear(x, weight, bias); }

  Tensor weight, bias;
};

std::vector<double> dense_on_host(const std::vector<double>& x, const Dense& layer) {
  const std::vector<float> weight = layer.weight.to_vector();
  const std::vector<float> bias = layer.bias.to_vector();
  const int64_t outputs = layer.weight.size(0);
  const int64_t inputs = layer.weight.size(1);
  std::vector<double> y(kBatch * outputs);
  for (int64_t row = 0; row < kBatch; ++row) {
    for (int64_t out = 0; out < outputs; ++out) {
      double total = bias[out];
      for (int64_t in = 0; in < inputs; ++in) total += x[row * inputs + in] * weight[out * inputs + in];
      y[row * outputs + out] = total;
    }
  }
  return y;
}

std::vector<double> classify_on_host(const std::vector<float>& images, const Dense& hidden,
                                     const Dense& output) {
  std::vector<double> features = dense_on_host({images.begin(), images.end()}, hidden);
  for (double& feature : features) feature = std::max(feature, 0.0);
  std::vector<double> scores = dense_on_host(features, output);
  const int64_t classes = output.weight.size(0);
  for (auto row = scores.begin(); row != scores.end(); row += classes) {
    double total = 0;
    std::for_each(row, row + classes, [&](double& score) { total += score = std::exp(score); });
    std::for_each(row, row + classes, [&](double& score) { score /= total; });
  }
  return scores;
}

}  // namespace

int main() try {
  const Dense hidden(784, 256);
  const Dense output(256, 10);
  rondo::Program classify =
      rondo::compile([&](const Tensor& images) { return softmax(output(relu(hidden(images)))); });

  int wrong = 0;
  for (int batch = 0; batch < 3; ++batch) {
    const Tensor images = rondo::rand({kBatch, 784});
    const std::vector<float> probabilities = classify(images).to_vector();
    const std::vector<double> expected = classify_on_host(images.to_vector(), hidden, output);
    for (size_t i = 0; i < expected.size(); ++i)
      wrong += std::abs(probabilities[i] - expected[i]) < 1e-5 ? 0 : 1;
  }

  std::printf("%s\n%s", rondo::Device::get_default().info().name.c_str(), classify.describe().c_str());
  std::printf("%d probabilities differ from the host's\n", wrong);
  return wrong == 0 ? 0 : 1;
} catch (const rondo::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
