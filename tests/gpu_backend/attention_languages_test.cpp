#include <gmock/gmock.h>

#include "gpu_backend/with_nvrtc.h"
#include "rondo/attention.h"
#include "rondo/autograd.h"
#include "rondo/program.h"

namespace rondo::gpu {
namespace {

using testing::HasSubstr;
using testing::Not;

// The kernels of attention and its gradients, with a bias and dropout. At this width NVRTC's own inlining
// would not finish.
FakeDriver::Notes attention_kernels(const Capabilities& capabilities, DType type) {
  FakeDriver::Notes notes;
  const Device device = fake_device(capabilities, notes);
  const Tensor bias = empty({40, 40}, DType::F32, device);
  Program program = compile([&](const Tensor& x) {
    std::vector<Tensor> leaves(3);
    for (int i = 0; i < 3; ++i) leaves[i] = x.select(0, i).detach().requires_grad_();
    const Tensor output =
        scaled_dot_product_attention(leaves[0], leaves[1], leaves[2], {.bias = bias, .dropout = 0.1});
    return grad({output}, leaves, {.grad_outputs = {x.select(0, 3)}});
  });
  program.prepare({empty({4, 2, 40, 64}, type, device)});
  return notes;
}

TEST(AttentionLanguages, CompilesToBaselineWgsl) {
  const FakeDriver::Notes notes = attention_kernels({.language = Language::Wgsl}, DType::F16);
  EXPECT_EQ(notes.code.count("dense_attention_tiled"), 3);
  for (const auto& [name, code] : notes.code) EXPECT_THAT(code, Not(HasSubstr("enable "))) << name;
}

// A software renderer has neither.
TEST(AttentionLanguages, Bf16AndWideSubgroupsCompileToSpirv) {
  const FakeDriver::Notes notes = attention_kernels({.max_threads = 1024,
                                                     .shared_bytes = 32768,
                                                     .subgroup_size = 64,
                                                     .narrow_storage = true,
                                                     .half_arithmetic = true,
                                                     .coherent_access = true,
                                                     .matrix_shape = {16, 16, 16},
                                                     .bf16_matrices = true},
                                                    DType::BF16);
  EXPECT_EQ(notes.code.count("dense_attention_cooperative"), 3);
  for (const auto& [name, code] : notes.code)
    EXPECT_EQ(code.find("SPV_KHR_bfloat16") != std::string::npos, name.ends_with("cooperative")) << name;
}

// Before compute capability 8.0, matrices take no bf16.
TEST_F(WithNvrtc, AttentionKernelsCompile) {
  for (const int architecture : {75, 80}) {
    const bool has_bf16 = architecture >= 80;
    Capabilities card = kTuring;
    card.bf16_matrices = has_bf16;
    const FakeDriver::Notes notes = attention_kernels(card, DType::BF16);
    const std::string family = has_bf16 ? "dense_attention_cooperative" : "dense_attention_tiled";
    ASSERT_EQ(notes.code.count(family), 3) << architecture;
    expect_to_compile(notes, architecture, family);
  }
}

}  // namespace
}  // namespace rondo::gpu
