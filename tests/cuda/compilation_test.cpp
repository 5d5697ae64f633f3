// Kernels that NVRTC has had trouble with, as an H100 gets them. The stand-in driver does not run them.
#include <gtest/gtest.h>

#include <algorithm>

#include "cuda/mock/mock_cuda.h"
#include "gpu/backend.h"
#include "gpu/drivers/cuda.h"
#include "rondo/program.h"
#include "support/scratch.h"
#include "tensor/inference.h"

namespace rondo {
namespace {

// NVRTC 13.0 never finishes this one unless its functions must be inlined.
TEST(CudaCompilation, EndsForOneQuantizedCacheHead) {
  test::mock_cuda() = {};
  const test::ScopedVariable library("RONDO_CUDA_LIBRARY", MOCK_CUDA_PATH);
  const std::string problem = gpu::cuda_devices().at(0).problem;
  if (!problem.empty()) GTEST_SKIP() << problem;
  const Device device(gpu::make_backend(gpu::open_cuda(0)));

  const CachePages cache = CachePages::allocate(CacheType::Q8_0, 2, 1, 128, device);
  const auto floats = [&](const Shape& shape) { return empty(shape, DType::F32, device); };
  const auto indices = [&](const Shape& shape) { return empty(shape, DType::I32, device); };
  const Tensor query = floats({1, 4, 128}), key = floats({1, 1, 128}), value = floats({1, 1, 128});
  const Tensor weight = floats({128});
  const PagedTokens tokens = {indices({1, 2}), indices({1}), indices({1}), true};
  compile([&] {
    paged_write(cache, rms_norm(key, weight), value, tokens);
    return paged_attention(rms_norm(query, weight), cache, tokens, {0.1F});
  }).run();
  device.synchronize();
  EXPECT_EQ(std::ranges::count(test::mock_cuda().launches, "rondo_attention_decode",
                               &test::MockCuda::Launch::function),
            1);
}

}  // namespace
}  // namespace rondo
