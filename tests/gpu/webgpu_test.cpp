#include "gpu/drivers/webgpu.h"

#include <gmock/gmock.h>

#include <cstring>
#include <numeric>
#include <random>

#include "base/arithmetic.h"
#include "base/system.h"
#include "gpu/driver_calls.h"
#include "rondo/error.h"
#include "support/scratch.h"

namespace rondo::gpu {
namespace {

// Each dispatch reads what other workgroups wrote.
constexpr std::string_view kMirrorWgsl = R"(
  struct Arguments { count: u32, addend: u32 }
  @group(0) @binding(0) var<uniform> a: Arguments;
  @group(0) @binding(1) var<storage, read_write> source: array<u32>;
  @group(0) @binding(2) var<storage, read_write> result: array<u32>;
  @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if (id.x < a.count) { result[id.x] = source[a.count - 1 - id.x] * 3 + a.addend; }
  })";

class WebGpuDriver : public testing::Test, protected DriverCalls {
 protected:
  static constexpr uint32_t kCount = 1024;

  void SetUp() override {
    if (const std::string problem = webgpu_devices().front().problem; !problem.empty()) {
      ASSERT_FALSE(environment("RONDO_VALIDATE")) << problem;
      GTEST_SKIP() << problem;
    }
    driver_ = open_webgpu(0, WebGpuLimits::Default);
  }

  std::unique_ptr<Kernel> load(std::string_view text, KernelShape shape = {.threads = 64, .bindings = 2}) {
    return driver_->load("mirror", std::as_bytes(std::span(text)), shape);
  }

  static Dispatch mirror(const Kernel& kernel, uint64_t from, uint64_t to, uint32_t addend) {
    return {&kernel, {kCount / 64, 1, 1}, {kCount, addend}, true, {{from, kCount * 4}, {to, kCount * 4}}};
  }

  static auto refused(const char* text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }
};

TEST_F(WebGpuDriver, MovesAnyBytesInOrder) {
  constexpr int kBytes = 1 << 19;
  std::mt19937 random;
  const std::array heaps = {driver_->allocate(kBytes), driver_->allocate(kBytes)};
  std::array models = {std::vector<uint8_t>(kBytes), std::vector<uint8_t>(kBytes)};
  for (int i = 0; i < 2; ++i) write(*heaps[i], 0, models[i]);
  for (int i = 0; i < 400; ++i) {
    const int unit = i % 3 == 0 ? 4 : 1;
    const int bytes = random() % (1 << random() % 18) / unit * unit;
    const int span = i % 2 == 0 ? 64 : kBytes / 2 - bytes;  // Half of them collide.
    const int low = random() % span / unit * unit;
    const int high = kBytes / 2 + random() % span / unit * unit;
    const auto [from, to] = random() % 2 == 0 ? std::pair(low, high) : std::pair(high, low);
    const int source = random() % 2;
    const int target = random() % 2;
    if (const int choice = random() % 20; choice < 9) {
      std::vector<uint8_t> values(bytes);
      std::iota(values.begin(), values.end(), i);
      write(*heaps[target], to, values);
      std::ranges::copy(values, models[target].begin() + to);
    } else if (choice < 18) {
      driver_->copy(*heaps[source], from, *heaps[target], to, bytes);
      std::copy_n(models[source].begin() + from, bytes, models[target].begin() + to);
    } else {
      ASSERT_TRUE(std::ranges::equal(read<uint8_t>(*heaps[source], bytes, from),
                                     std::span(models[source]).subspan(from, bytes)))
          << i;
    }
  }
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(read<uint8_t>(*heaps[i], kBytes) == models[i]);
}

TEST_F(WebGpuDriver, LargeTransfersComeInPiecesOfWholeGranules) {
  constexpr int64_t kGranule = 210;
  constexpr int64_t kBytes = 90'001 * kGranule;  // Three pieces, and the last is no whole number of words.
  const auto heap = driver_->allocate(2 * kBytes + 2);
  int64_t filled = 0;
  driver_->upload(*heap, 0, kBytes, kGranule, [&](int64_t offset, std::span<std::byte> staging) {
    EXPECT_EQ(offset, filled);
    EXPECT_EQ(staging.size() % kGranule, 0U);
    for (size_t at = 0; at < staging.size(); at += kGranule)
      std::memset(&staging[at], (offset + at) / kGranule % 251, kGranule);
    filled += std::ssize(staging);
  });
  driver_->copy(*heap, 0, *heap, kBytes + 1, kBytes);
  const auto bytes = read<uint8_t>(*heap, kBytes, kBytes + 1);
  for (int64_t at = 0; at < kBytes; at += kGranule - 1) ASSERT_EQ(bytes[at], at / kGranule % 251) << at;
}

TEST_F(WebGpuDriver, ReplaysSeeEachOtherAndTheUploadsBetweenThem) {
  const auto kernel = load(kMirrorWgsl);
  std::vector<uint32_t> model(kCount);
  std::iota(model.begin(), model.end(), 0);
  const auto heap = driver_->allocate(2 * kCount * 4);
  write(*heap, 0, model);
  const uint64_t a = heap->address();
  const uint64_t b = a + kCount * 4;
  const auto recording = driver_->record(std::vector{mirror(*kernel, a, b, 1), mirror(*kernel, b, a, 2)});
  // Single runs are encoded ahead, 70 take several submissions, and 600 more than are encoded at once.
  for (uint32_t round = 0; round < 100; ++round) {
    write(*heap, round * 4, std::vector{round});
    model[round] = round;
    const int runs = round == 50 ? 600 : round % 25 == 9 ? 70 : 1;
    driver_->submit(std::vector<const Recording*>(runs, recording.get()));
    for (int i = 0; i < runs; ++i) {
      for (uint32_t& value : model) value = value * 9 + 5;
    }
  }
  EXPECT_EQ(read(*heap, kCount), model);
}

TEST_F(WebGpuDriver, FewArgumentsMayFollowMany) {
  const auto many = load(R"(
    @group(0) @binding(0) var<uniform> words: array<vec4<u32>, 20>;
    @group(0) @binding(1) var<storage, read_write> result: array<u32>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
      result[id.x] = words[19].w;
    })");
  const auto few = load(kMirrorWgsl);
  const auto heap = driver_->allocate(2 * kCount * 4);
  const Dispatch second = mirror(*few, heap->address(), heap->address() + kCount * 4, 1);
  run({{many.get(), second.workgroups, std::vector<uint32_t>(80, 7), true, second.bindings}, second});
  EXPECT_THAT(read(*heap, kCount, kCount * 4), testing::Each(22U));
}

TEST_F(WebGpuDriver, QueuedWorkOutlivesWhatItUsesButLaterWorkIsRefused) {
  const auto result = driver_->allocate(2 * kCount * 4);
  const int64_t free_before = driver_->memory_free();
  std::unique_ptr<Recording> recording;
  {
    const auto kernel = load(kMirrorWgsl);
    const auto input = driver_->allocate(kCount * 4);
    write(*input, 0, std::vector<uint32_t>(kCount, 7));
    recording = driver_->record(std::vector{mirror(*kernel, input->address(), result->address(), 1)});
    for (int i = 0; i < 2; ++i) driver_->submit(std::array<const Recording*, 1>{recording.get()});
    driver_->copy(*input, 0, *result, kCount * 4, kCount * 4);
  }
  EXPECT_EQ(driver_->memory_free(), free_before);
  EXPECT_THAT([&] { driver_->submit(std::array<const Recording*, 1>{recording.get()}); }, refused("freed"));
  EXPECT_THAT(read(*result, kCount), testing::Each(22U));
  EXPECT_THAT(read(*result, kCount, kCount * 4), testing::Each(7U));
}

TEST_F(WebGpuDriver, SubgroupsHoldRunsOfTheStatedSize) {
  driver_ = open_webgpu(0, WebGpuLimits::Native);
  const uint32_t lanes = driver_->capabilities().subgroup_size;
  if (lanes == 0) GTEST_SKIP() << "the adapter has no subgroups";
  const auto kernel = load(R"(enable subgroups;
    @group(0) @binding(0) var<uniform> mask: u32;
    @group(0) @binding(1) var<storage, read_write> result: array<u32>;
    @compute @workgroup_size(128) fn main(@builtin(local_invocation_index) thread: u32) {
      result[thread] = subgroupShuffleXor(thread, mask) ^ thread;
    })",
                           {.threads = 128, .bindings = 1});
  const auto heap = driver_->allocate(512);
  run({{kernel.get(), {1, 1, 1}, {lanes - 1}, true, {{heap->address(), 512}}}});
  EXPECT_THAT(read(*heap, 128), testing::Each(lanes - 1));
}

TEST_F(WebGpuDriver, RefusesWhatIsPastTheDefaultLimitsAndGoesOn) {
  const auto kernel = load(kMirrorWgsl);
  const auto heap = driver_->allocate(2 * kCount * 4);
  const Dispatch good = mirror(*kernel, heap->address(), heap->address() + kCount * 4, 5);
  EXPECT_THAT(driver_->info().features, testing::IsEmpty());
  EXPECT_THAT([&] { driver_->allocate(128 * kMiB + 1); }, refused("the limit is 134217728"));
  EXPECT_THAT([&] { read(*heap, 2 * kCount, 4); }, refused("a heap of 8192"));
  EXPECT_THAT([&] { driver_->copy(*heap, 0, *heap, 4, 8); }, refused("overlap"));
  EXPECT_THAT([&] { load(kMirrorWgsl, {.threads = 512}); }, refused("512 threads"));
  EXPECT_THAT([&] { load(kMirrorWgsl, {.threads = 64, .bindings = 9}); }, refused("needs 9 bindings"));
  EXPECT_THAT([&] { load(kMirrorWgsl, {.threads = 64, .bindings = 1}); }, refused("load the kernel mirror"));
  EXPECT_THAT([&] { load("junk"); }, refused("parsing error"));
  EXPECT_THAT([&] { run({{kernel.get(), {1, 65536, 1}}}); }, refused("65535 on each axis"));
  EXPECT_THAT([&] { run({{kernel.get(), {1, 1, 1}, std::vector<uint32_t>(1025)}}); }, refused("4100 bytes"));
  EXPECT_THAT(
      [&] {
        run({{kernel.get(), {1, 1, 1}, good.arguments}});
      },
      refused("bind the operands of mirror"));
  EXPECT_THAT([] { open_webgpu(99); }, refused("no device webgpu:99"));
  const test::ScopedVariable misspelt("RONDO_WEBGPU_LIMITS", "least");
  EXPECT_THAT([] { default_webgpu_limits(); }, refused("'least'"));

  write(*heap, 0, std::vector<uint32_t>(kCount, 1));
  run({good});
  EXPECT_THAT(read(*heap, kCount, kCount * 4), testing::Each(8U));
}

TEST_F(WebGpuDriver, TimesEachDispatch) {
  const auto kernel = load(kMirrorWgsl);
  const auto a = driver_->allocate(kCount * 4);
  const auto b = driver_->allocate(kCount * 4);
  write(*a, 0, std::vector<uint32_t>(kCount, 1));
  const std::vector dispatches = {mirror(*kernel, a->address(), b->address(), 1),
                                  mirror(*kernel, b->address(), a->address(), 2)};
  EXPECT_THAT(driver_->time(dispatches), testing::ElementsAre(testing::Gt(0), testing::Gt(0)));
  EXPECT_THAT(read(*a, kCount), testing::Each(14U));
}

}  // namespace
}  // namespace rondo::gpu
