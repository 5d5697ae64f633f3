#include <gmock/gmock.h>

#include <set>

#include "gpu_backend/with_nvrtc.h"
#include "rondo/ops.h"
#include "rondo/program.h"

namespace rondo::gpu {
namespace {

using testing::HasSubstr;
using testing::Not;

// Uses every kernel family, and in each that reads weights, formats that cover all helpers of target.slang.
void prepare_every_family(const Device& device) {
  constexpr int64_t kWidth = 256;
  std::vector<Tensor> weights;
  for (const DType type :
       {DType::F32, DType::F16, DType::BF16, DType::Q4_0, DType::Q4_1, DType::Q5_0, DType::Q5_1, DType::Q8_0,
        DType::Q4_K, DType::Q5_K, DType::Q6_K, DType::Q2_K, DType::MXFP4}) {
    const std::vector<std::byte> zeros(byte_size(type, kWidth * kWidth));
    weights.push_back(Tensor::from_weights(type, {kWidth, kWidth}, zeros, device));
  }
  const Tensor cache = empty({4, 64, 2, 64}, DType::F16, device);
  const Tensor pages = empty({1, 4}, DType::I32, device);
  const Tensor settings = empty({1, 5}, DType::F32, device);
  Program program = compile([&](const Tensor& x, const Tensor& ids) {
    const Tensor normed = rms_norm(x);
    std::vector<Tensor> results = {softmax(tanh(sin(x)) + erf(pow(x, x)))};
    Tensor rows = x;
    for (const Tensor& matrix : weights) {
      results.push_back(linear(normed, matrix));
      rows = rows + index_select(matrix, 0, ids);
    }
    results.push_back(paged_attention(rows.reshape({-1, 4, 64}), cache, cache, {pages, ids, ids}, 0.125F));
    results.push_back(sample(x.slice(0, 0, 1), x.slice(0, 0, 1), settings).choice);
    return results;
  });
  for (const int64_t rows : {1, 72})
    program.prepare({empty({rows, kWidth}, DType::F32, device), empty({rows}, DType::I32, device)});
  compile([&](const Tensor& x) {
    return linear(x, weights[8]);
  }).prepare({empty({24, kWidth}, DType::F32, device)});
}

std::set<std::string> families(const FakeDriver::Notes& notes) {
  std::set<std::string> names;
  for (const auto& [name, code] : notes.code) names.insert(name);
  return names;
}

TEST(Languages, EveryFamilyCompilesToBaselineWgsl) {
  FakeDriver::Notes notes;
  prepare_every_family(fake_device({.language = Language::Wgsl}, notes));

  EXPECT_THAT(families(notes),
              testing::ElementsAre("attention_decode", "map", "matmul_tiled", "matvec", "row", "sample"));
  for (const auto& [name, code] : notes.code) {
    EXPECT_THAT(code, HasSubstr("@compute")) << name;
    EXPECT_THAT(code, Not(HasSubstr("enable "))) << name;
  }
}

// The shapes that the software renderer of the device tests does not have.
TEST(Languages, WideSubgroupsAndLargeMatricesCompileToSpirv) {
  FakeDriver::Notes notes;
  prepare_every_family(fake_device({.max_threads = 1024,
                                    .shared_bytes = 32768,
                                    .subgroup_size = 64,
                                    .narrow_storage = true,
                                    .half_arithmetic = true,
                                    .int8_dot = true,
                                    .coherent_access = true,
                                    .matrix_shape = {16, 16, 16}},
                                   notes));

  EXPECT_THAT(families(notes),
              testing::IsSupersetOf({"attention_cooperative", "matmul_cooperative", "matmul_skinny"}));
  for (const auto& [name, code] : notes.code) {
    EXPECT_EQ(code.find("SPV_KHR_cooperative_matrix") != std::string::npos,
              name.ends_with("cooperative") || name.ends_with("skinny"))
        << name;
  }
}

// The parameter is ten times the compute capability.
class Cuda : public WithNvrtc, public testing::WithParamInterface<int> {};
INSTANTIATE_TEST_SUITE_P(Languages, Cuda, testing::Values(75, 90), testing::PrintToStringParamName());

TEST_P(Cuda, EveryFamilyCompilesWithNvrtc) {
  const bool hopper = GetParam() == 90;
  FakeDriver::Notes notes;
  prepare_every_family(fake_device(hopper ? kHopper : kTuring, notes));
  EXPECT_THAT(families(notes), testing::IsSupersetOf({"attention_decode", "map", "matvec", "row", "sample"}));

  for (const auto& [name, code] : notes.code) {
    // The driver passes one struct by value, and on Hopper orders nothing unless the kernel waits.
    EXPECT_TRUE(code.find("void main_0(Arguments_0 a_") != std::string::npos) << name;
    EXPECT_EQ(code.find("griddepcontrol.wait") != std::string::npos, hopper) << name;
  }
  expect_to_compile(notes, GetParam());
}

}  // namespace
}  // namespace rondo::gpu
