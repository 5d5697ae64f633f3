#include "gpu_backend/fake_driver.h"
#include "rondo/fft.h"
#include "rondo/ops.h"
#include "rondo/saved.h"
#include "saved/saved_file.h"

namespace rondo::test {
namespace {

using gpu::Capabilities;
using gpu::FakeDriver;
using gpu::kTuring;

class SavedTargets : public testing::Test, public ScratchPath {
 protected:
  static Program doubling(const Device& device) {
    const Tensor x = tensor<float>({1, 2}, {2}, device);
    return compile([x] { x.mul_(2); });
  }

  std::string target_for(const Capabilities& capabilities) {
    notes = {};
    return load_program(path, gpu::fake_device(capabilities, notes)).target();
  }

  FakeDriver::Notes notes;
  const Device cpu = Device::open("cpu");
};

TEST_F(SavedTargets, ATunedTargetFallsBackToThePortableOne) {
  Capabilities wide = {.max_threads = 1024, .subgroup_size = 32, .preserves_nan = true};
  doubling(gpu::fake_device(wide, notes)).save(path);
  EXPECT_EQ(target_for(wide), "fake");
  wide.subgroup_size = 64;
  EXPECT_EQ(target_for(wide), "vulkan");
  EXPECT_THAT([&] { target_for({}); }, refused("'vulkan' needs preserves_nan of 1, and the device has 0"));
  EXPECT_THAT([&] { load_program(path, cpu); }, refused("save it with the target 'cpu'"));
}

// A kernel that does not wait would race on a device that starts it early.
TEST_F(SavedTargets, CudaKernelsWaitExactlyWhereLaunchesOverlap) {
  doubling(cpu).save(path, {.targets = {"cuda"}});
  std::map<bool, std::string> code;
  for (const bool overlaps : {false, true}) {
    Capabilities capabilities = kTuring;
    capabilities.dependent_launch = overlaps;
    notes = {};
    doubling(gpu::fake_device(capabilities, notes)).prepare();
    code[overlaps] = notes.code.begin()->second;
    EXPECT_EQ(target_for(capabilities), "cuda");
    EXPECT_TRUE(notes.code.begin()->second == code[overlaps]);
  }
  EXPECT_TRUE(code[false] != code[true]);
}

TEST_F(SavedTargets, ALoadedProgramSubmitsWhatTheLiveOneDoes) {
  const Device device = gpu::fake_device(kTuring, notes);
  const auto submissions = [&] {
    std::vector<std::vector<std::tuple<std::array<uint32_t, 3>, bool, uint32_t, uint32_t, size_t>>> all;
    for (const auto& submission : std::exchange(notes.submissions, {})) {
      all.emplace_back();
      for (const gpu::Dispatch& one : submission)
        all.back().emplace_back(one.workgroups, one.barrier, one.arguments[0], one.arguments[1],
                                one.arguments.size());
    }
    return all;
  };
  // The first is unrolled, and the second is too long for one submission.
  for (const auto& [size, repeats] : {std::pair(8, 1000), std::pair(4096, 2)}) {
    const Tensor x = empty({size, size}, DType::F32, device);
    Program live = compile([&] { x.copy_(softmax(matmul(x, x))); });
    live.run(repeats);
    const auto expected = submissions();
    EXPECT_GT(expected.size(), 2);
    live.save(path, {.targets = {"fake"}});
    load_program(path, device).run(repeats);
    EXPECT_EQ(submissions(), expected);
  }
}

TEST_F(SavedTargets, TheBrowserNeedsNothingBeyondItsDefaults) {
  doubling(cpu).save(path, {.targets = {"webgpu", "vulkan", "cpu"}});
  const SavedFile file(path);
  const nlohmann::json targets = file.json()["targets"];
  EXPECT_EQ(targets[0]["language"], "wgsl");
  EXPECT_EQ(targets[0]["needs"], nlohmann::json::object());
  EXPECT_EQ(targets[1]["needs"], nlohmann::json({{"software", 1}}));
  EXPECT_THAT(file.data, testing::AllOf(testing::HasSubstr("@compute"), Not(testing::HasSubstr("enable "))));
  for (const auto& target : targets) EXPECT_EQ(target["buffers"][0]["data"], nlohmann::json({0, 8}));
}

TEST_F(SavedTargets, WhatATargetCannotHoldIsNamed) {
  const Tensor signal = zeros({4096, 2}, DType::F32, cpu);
  Program transform = compile([&] { return fft(signal); });
  EXPECT_THAT([&] { transform.save(path, {.targets = {"webgpu"}}); },
              refused("for the target 'webgpu': it has a Fourier transform of 4096 points"));

  const Device device = gpu::fake_device({.max_buffer_bytes = 1 << 30}, notes);
  Program large = compile([&] { return ones({1 << 26}, DType::F32, device); });
  EXPECT_THAT([&] { large.save(path, {.targets = {"webgpu"}}); }, refused("134217728"));
  const Tensor weights = Tensor::from_weights(DType::Q8_0, {1, 32}, std::vector<std::byte>(34), device);
  Program decode = compile([&] { return weights.to(DType::F32); });
  EXPECT_THAT([&] { decode.save(path, {.targets = {"cpu"}}); }, refused("q8_0 weights are packed for fake"));
}

}  // namespace
}  // namespace rondo::test
