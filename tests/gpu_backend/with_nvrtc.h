#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/parallel.h"
#include "gpu/drivers/cuda/nvrtc.h"
#include "gpu_backend/fake_driver.h"
#include "rondo/error.h"

namespace rondo::gpu {

constexpr Capabilities kPlainHopper = {.language = Language::Cuda,
                                       .max_threads = 1024,
                                       .shared_bytes = 48 << 10,
                                       .argument_bytes = 1024,
                                       .subgroup_size = 32,
                                       .narrow_storage = true,
                                       .dependent_launch = true,
                                       .multiprocessors = 132};

// For tests that compile CUDA kernels without a card.
class WithNvrtc : public testing::Test {
 protected:
#ifdef RONDO_HAS_CUDA
  void SetUp() override {
    try {
      nvrtc_ = cuda::find_nvrtc(13);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  // Those whose family starts with `prefix`. The architecture is ten times the compute capability.
  void expect_to_compile(const FakeDriver::Notes& notes, int architecture, std::string_view prefix = {}) {
    std::vector<std::pair<std::string, std::string>> kernels;
    for (const auto& kernel : notes.code) {
      if (kernel.first.starts_with(prefix)) kernels.emplace_back(kernel);
    }
    cuda::CubinCompiler compiler(nvrtc_, architecture);
    parallel_for(std::ssize(kernels), [&](int64_t i) {
      const auto& [name, code] = kernels[i];
      const std::vector<std::byte> cubin = compiler.compile(name, code, notes.shapes.at(code));
      const std::string_view text(reinterpret_cast<const char*>(cubin.data()), cubin.size());
      EXPECT_TRUE(text.find(cuda::entry_name(name)) != std::string_view::npos) << name;
    });
  }

 private:
  cuda::NvrtcLibrary nvrtc_;
#else
  void SetUp() override { GTEST_SKIP() << "this build has no CUDA back end"; }
  void expect_to_compile(const FakeDriver::Notes&, int, std::string_view = {}) {}
#endif
};

}  // namespace rondo::gpu
