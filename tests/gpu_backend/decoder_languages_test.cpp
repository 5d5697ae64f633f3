#include <gmock/gmock.h>

#include "gpu_backend/with_nvrtc.h"
#include "rondo/program.h"
#include "tensor/inference.h"

namespace rondo::gpu {
namespace {

// Attention with a window and sinks and over quantised caches, and each product with chosen matrices.
void prepare_windows_and_experts(const Device& device) {
  const std::vector<std::byte> zeros(byte_size(DType::Q4_0, 4 * 128 * 128));
  const MatrixStack stack = {Tensor::from_weights(DType::Q4_0, {4 * 128, 128}, zeros, device), 4};
  const Tensor cache = empty({4, 64, 2, 64}, DType::F16, device);
  const CachePages bytes = CachePages::allocate(CacheType::Q8_0, 4, 2, 64, device);
  const CachePages turbo = CachePages::allocate(CacheType::TurboQuant, 4, 2, 64, device);
  const Tensor pages = empty({1, 4}, DType::I32, device);
  const Tensor x = empty({32, 128}, DType::F32, device);
  const Tensor ids = empty({32}, DType::I32, device);
  const PagedScores scores = {0.125F, 100, empty({2}, DType::F32, device)};
  compile([&] {
    const Tensor chosen = ids.slice(0, 0, 2);
    std::vector results = {stack.summed(stack.each(x.slice(0, 0, 1), chosen), chosen),
                           stack.by_tile(x.reshape({2, 16, 128}), chosen)};
    for (const int64_t tokens : {1, 32}) {
      const Tensor own = ids.slice(0, 0, tokens);
      results.push_back(paged_attention(x.slice(0, 0, tokens).reshape({-1, 2, 64}), {cache, cache},
                                        {pages, own, own}, scores));
    }
    for (const auto& [pair, tokens] : {std::pair(&bytes, 2), {&turbo, 32}}) {
      const Tensor own = ids.slice(0, 0, tokens);
      const Tensor heads = x.slice(0, 0, tokens).reshape({-1, 2, 64});
      paged_write(*pair, heads, heads, {pages, own, own});
      results.push_back(paged_attention(heads, *pair, {pages, own, own}, {0.125F}, tokens == 2 ? 2 : 0));
    }
    return results;
  }).prepare();
}

TEST(DecoderLanguages, WindowsAndExpertsCompileToBaselineWgsl) {
  FakeDriver::Notes notes;
  prepare_windows_and_experts(fake_device({.language = Language::Wgsl}, notes));
  EXPECT_GE(notes.code.size(), 5);
  for (const auto& [name, code] : notes.code) EXPECT_THAT(code, testing::Not(testing::HasSubstr("enable ")));
}

TEST(DecoderLanguages, AProductWaitsForTheStepThatChoosesItsMatrices) {
  FakeDriver::Notes notes;
  const Device device = fake_device(kPlainHopper, notes);
  const MatrixStack stack = {empty({4 * 64, 64}, DType::F32, device), 4};
  const Tensor x = empty({2, 16, 64}, DType::F32, device);
  const Tensor ids = empty({2}, DType::I32, device);
  compile([&] { return stack.by_tile(x, ids + 1); }).prepare();
  const auto product = std::ranges::find_if(
      notes.code, [](const auto& kernel) { return kernel.first.starts_with("matmul_tiled"); });
  ASSERT_NE(product, notes.code.end());
  const std::string entry = product->second.substr(product->second.rfind("__global__"));
  ASSERT_THAT(entry, testing::HasSubstr("first_row"));
  EXPECT_LT(entry.find("await_inputs"), entry.find("first_row"));
}

TEST_F(WithNvrtc, WindowsAndExpertsCompile) {
  FakeDriver::Notes notes;
  prepare_windows_and_experts(fake_device(kHopper, notes));
  EXPECT_GE(notes.code.size(), 5);
  expect_to_compile(notes, 90);
}

}  // namespace
}  // namespace rondo::gpu
