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
  EXPECT_EQ(done, 4096 / 32 * 4096 / 64);
}

}  // namespace
}  // namespace rondo::gpu
