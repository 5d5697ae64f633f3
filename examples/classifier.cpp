// Trains a linear classifier on noisy copies of ten patterns, with the whole step as one program.

#include <rondo/rondo.h>

#include <cstdio>
#include <utility>
#include <vector>

int main() {
  const rondo::Tensor patterns = rondo::randn({10, 784});
  std::vector<std::pair<rondo::Tensor, rondo::Tensor>> batches;
  for (int i = 0; i < 40; ++i) {
    const rondo::Tensor labels = (rondo::rand({32}) * 10).to(rondo::DType::I64);
    batches.emplace_back(rondo::index_select(patterns, 0, labels) + rondo::randn({32, 784}), labels);
  }

  rondo::nn::Linear layer(784, 10);
  rondo::optim::AdamW optimizer(layer.parameters());
  auto train = rondo::compile([&](rondo::Tensor x, rondo::Tensor y) {
    rondo::Tensor loss = rondo::cross_entropy(layer(x), y);
    optimizer.step(loss);
    return loss;
  });
  for (auto& [x, y] : batches) train(x, y);  // Forward, backward and update: one submission.

  const float loss = rondo::cross_entropy(layer(patterns), rondo::arange(10)).item();
  std::printf("loss %.4f, after %zu steps of %d dispatches\n", loss, batches.size(),
              static_cast<int>(train.dispatches()));
  return loss < 0.1 ? 0 : 1;
}
