#include <gmock/gmock.h>

#include "gpu_backend/fake_driver.h"
#include "rondo/ops.h"
#include "rondo/program.h"

namespace rondo::gpu {
namespace {

TEST(RowLanguages, SplitRowsAndGroupsCompileToBaselineWgsl) {
  FakeDriver::Notes notes;
  const Device device = fake_device({.language = Language::Wgsl}, notes);
  const Tensor tall = empty({4096, 64}, DType::BF16, device);
  const Tensor small = empty({8, 40}, DType::F32, device);
  const Tensor counter = empty({}, DType::I32, device);
  Program program = compile([&] {
    counter.add_(1);
    return std::vector{sum(tall, 0), softmax(small)};
  });
  program.prepare();

  // Workgroups cannot hand data on, so the sum's one kernel runs twice.
  EXPECT_EQ(program.dispatches(), 3);
  EXPECT_EQ(notes.code.size(), 2);
  for (const auto& [name, code] : notes.code) EXPECT_THAT(code, testing::Not(testing::HasSubstr("enable ")));
}

}  // namespace
}  // namespace rondo::gpu
