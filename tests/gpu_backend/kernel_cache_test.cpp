#include "gpu/kernel_cache.h"

#include <gtest/gtest.h>

#include "gpu_backend/fake_driver.h"
#include "rondo/error.h"
#include "rondo/ops.h"
#include "rondo/program.h"
#include "tensor/program_access.h"

namespace rondo::gpu {
namespace {

TEST(KernelCache, ProgramsPreparedTogetherCompileInOneBatch) {
  FakeDriver::Notes notes;
  const Tensor x = empty({4}, DType::F32, fake_device({}, notes));
  Program add = compile([&] { x.add_(1); });
  Program square = compile([&] { x.copy_(x * x); });
  ProgramAccess::prepare_together(std::array{&add, &square, &add});
  EXPECT_EQ(notes.code.size(), 2);

  add.run();
  square.run();
  EXPECT_EQ(notes.submissions.size(), 2);
  EXPECT_EQ(notes.batches, 1);
}

TEST(KernelCache, OneSourceInTwoShapesIsTwoKernels) {
  FakeDriver::Notes notes;
  FakeDriver driver({}, notes);
  const KernelSource source = {"idle", R"([shader("compute")] [numthreads(64, 1, 1)] void main() {})"};
  const auto kernels =
      KernelCache(driver).load(std::vector<Launch>{{source, {64}}, {source, {64, 2}}, {source, {64}}});
  EXPECT_NE(kernels[0], kernels[1]);
  EXPECT_EQ(kernels[0], kernels[2]);
}

}  // namespace
}  // namespace rondo::gpu
