#include <algorithm>

#include "base/arithmetic.h"
#include "devices/device_test.h"
#include "plan/backend.h"

namespace rondo::test {
namespace {

ON_EVERY_DEVICE(Execution, false);

TEST_P(Execution, ANewBatchSizeCompilesNothing) {
  const Tensor weights = upload(random_.weights(F32, 24, 64));
  const auto step = [&](int64_t batch) {
    const Tensor x = upload(random_.normal({batch, 64}));
    const Tensor y = softmax(linear(rms_norm(x * (0.1 * static_cast<double>(batch) + 0.01)), weights));
    EXPECT_NEAR(mean(sum(y, 1)).item(), 1, 1e-5) << batch << " rows";
    return device().backend().kernel_count();
  };
  const int64_t kernels = step(37);
  for (const int64_t batch : {38, 41, 50, 63, 33}) EXPECT_EQ(step(batch), kernels) << batch << " rows";
}

TEST_P(Execution, EachReplaySeesTheOneBefore) {
  constexpr int kCount = 5000;
  const Tensor state = arange(kCount, U32, device());
  std::vector<uint32_t> expected = state.to_vector<uint32_t>();
  Program step = compile([&] { state.copy_(state.flip(0) * 3 + amax(state)); });
  for (const int repeats : {1, 2, 300}) {
    step.run(repeats);
    for (int i = 0; i < repeats; ++i) {
      const uint32_t largest = std::ranges::max(expected);
      std::ranges::reverse(expected);
      for (uint32_t& value : expected) value = value * 3 + largest;
    }
    ASSERT_EQ(state.to_vector<uint32_t>(), expected) << "after " << repeats << " more";
  }
}

TEST_P(Execution, WeightsAndScratchBeyondOneBufferAreSplit) {
  Target target = device().backend().target();
  target.max_buffer_bytes = 64 * kKiB;
  retarget(target);
  for (const int64_t rows : {1, 9}) {
    share({fmt::format("{} rows through tied weights", rows),
           {random_.weights(Q8_0, 700, 256), random_.integers({rows}, I32, 0, 699)},
           [](In in) { return Tensors{linear(rms_norm(index_select(in[0], 0, in[1])), in[0])}; }});
  }
  check({"temporaries of nearly a buffer each", {random_.normal({120, 120})}, [](In in) {
           const Tensor a = softmax(in[0]);
           const Tensor b = softmax(a.transpose(0, 1) * 9);
           return Tensors{softmax(b.transpose(0, 1) * 99 + a) + b};
         }});
}

TEST_P(Execution, StepsTooLongForOneSubmissionRunInParts) {
  Target target = device().backend().target();
  target.max_submission_seconds = 20'000 / target.bytes_per_second;
  retarget(target);
  for (const int64_t rows : {1, 70}) {
    sweep({fmt::format("{} rows", rows),
           {random_.normal({rows, 256}), random_.weights(Q8_0, 333, 256), random_.normal({rows, 333}),
            random_.normal({50'001})},
           [](In in) {
             in[2].add_(linear(in[0], in[1]));  // A share that ran twice would show.
             in[3].mul_(3);
             return Tensors{rms_norm(in[2])};
           }});
    std::vector<double> positions = random_.permutation(256);
    positions.resize(rows);
    sweep({fmt::format("attention of {} tokens", rows),
           {random_.normal({rows, 9, 64}), random_.normal({4, 64, 3, 64}, F16),
            values(I32, {1, 4}, {2, 0, 3, 1}), values(I32, {rows}, std::vector<double>(rows)),
            values(I32, {rows}, positions)},
           [](In in) {
             return Tensors{paged_attention(in[0], in[1], in[1], {in[2], in[3], in[4]}, 0.2F)};
           }});
  }
}

}  // namespace
}  // namespace rondo::test
