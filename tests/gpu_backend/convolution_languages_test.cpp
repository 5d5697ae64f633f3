#include <gmock/gmock.h>

#include "gpu_backend/fake_driver.h"
#include "rondo/autograd.h"
#include "rondo/convolution.h"
#include "rondo/program.h"

namespace rondo::gpu {
namespace {

// The direct kernel, and the products of both gradients.
TEST(Languages, ConvolutionCompilesToBaselineWgsl) {
  FakeDriver::Notes notes;
  const Device device = fake_device({.language = Language::Wgsl}, notes);
  const Tensor x = empty({2, 8, 6, 6}, DType::F32, device).requires_grad_();
  const Tensor weight = empty({4, 8, 3, 3}, DType::F32, device).requires_grad_();
  const Tensor gradient = empty({2, 4, 4, 4}, DType::F32, device);
  compile([&] {
    const Tensor y = conv2d(x, weight);
    std::vector<Tensor> results = grad({y}, {x, weight}, {.grad_outputs = {gradient}});
    results.push_back(y.detach());
    return results;
  }).prepare();

  EXPECT_EQ(notes.code.count("convolution"), 3);
  for (const auto& [name, code] : notes.code)
    EXPECT_THAT(code, testing::Not(testing::HasSubstr("enable "))) << name;
}

}  // namespace
}  // namespace rondo::gpu
