#include <gmock/gmock.h>

#include "gpu_backend/fake_driver.h"
#include "rondo/error.h"
#include "rondo/ops.h"
#include "rondo/program.h"

namespace rondo::gpu {
namespace {

TEST(Executable, ShortReplaysShareASubmission) {
  FakeDriver::Notes notes;
  const Tensor counter = empty({4}, DType::F32, fake_device({}, notes));
  Program program = compile([&] { counter.add_(1); });
  program.run(100);
  ASSERT_EQ(notes.submissions.size(), 1);
  EXPECT_EQ(notes.submissions[0].size(), 100);
}

TEST(Executable, ACostlyStepIsCutIntoRangesOfWorkgroups) {
  FakeDriver::Notes notes;
  const Device device = fake_device({}, notes);
  const Tensor x = empty({4096, 4096}, DType::F32, device);
  const Tensor y = empty({4096, 4096}, DType::F32, device);
  compile([&] { y.copy_(matmul(x, x)); }).run();

  // 137 GFLOP at an integrated GPU's assumed 100 GFLOP/s, in parts of at most 0.1 s.
  ASSERT_GE(notes.submissions.size(), 14);
  uint32_t done = 0;
  for (const std::vector<Dispatch>& submission : notes.submissions) {
    ASSERT_EQ(submission.size(), 1);
    EXPECT_EQ(submission[0].arguments[0], done);
    done += submission[0].workgroups[0];
    EXPECT_EQ(submission[0].arguments[1], done);
  }
  EXPECT_EQ(done, 4096 / 64 * 4096 / 64);
}

TEST(Executable, TheStepsOfAnUnrolledLoopShareAKernel) {
  FakeDriver::Notes notes;
  const Device device = fake_device({}, notes);
  const Tensor inputs = empty({20, 8, 32}, DType::F32, device);
  const Tensor weight = empty({32, 32}, DType::F32, device);
  const Tensor state = empty({8, 32}, DType::F32, device);
  Program program = compile([&] {
    Tensor h = state;
    for (int64_t t = 0; t < inputs.size(0); ++t) h = tanh(linear(h, weight) + inputs.select(0, t));
    return h;
  });
  EXPECT_EQ(program.dispatches(), 20);
  EXPECT_EQ(device.backend().kernel_count(), 2);  // The first step's offset is a literal.
}

}  // namespace
}  // namespace rondo::gpu
