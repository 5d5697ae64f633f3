#include <gmock/gmock.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "cpu/harness.h"
#include "cpu/thread_pool.h"
#include "rondo/error.h"

namespace rondo::cpu {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(ThreadPool, RunsEachTaskOnceAtAnySize) {
  ThreadPool pool;
  for (const int threads : {2, 9, 1, 3}) {
    pool.resize(threads);
    for (int count = 0; count < 200; ++count) {
      std::vector<int> runs(count);
      pool.run(count, [&](int64_t task, int thread) { runs[task] += thread < threads ? 1 : 2; });
      ASSERT_EQ(runs, std::vector<int>(count, 1));
    }
  }
}

TEST(ThreadPool, WakesWorkersThatSleep) {
  ThreadPool pool;
  pool.resize(2);
  for (int round = 0; round < 3; ++round) {
    // Neither task ends until the other has begun.
    std::atomic<int> begun = 0;
    pool.run(2, [&](int64_t /*task*/, int /*thread*/) {
      for (++begun; begun < 2;) std::this_thread::yield();
    });
    EXPECT_EQ(begun, 2);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

TEST(CpuBackend, CountsMemoryAndRefusesTooMuch) {
  const auto backend = make_backend();
  auto buffer = backend->allocate(1000);
  EXPECT_EQ(backend->memory_used(), 1000);
  buffer.reset();
  EXPECT_EQ(backend->memory_used(), 0);
  EXPECT_THAT([&] { backend->allocate(2 * backend->info().memory_bytes); },
              ThrowsMessage<Error>(HasSubstr("out of memory")));
}

TEST(CpuBackend, TheEnvironmentChoosesTheInstructionSet) {
  const std::string baseline = instruction_sets().back()->name;
  setenv("RONDO_CPU", baseline.c_str(), 1);
  EXPECT_THAT(make_backend()->info().features, testing::ElementsAre(baseline));
  setenv("RONDO_CPU", "mmx", 1);
  EXPECT_THAT(device_info().problem, testing::AllOf(HasSubstr("'mmx'"), HasSubstr(baseline)));
  EXPECT_THROW(make_backend(), Error);
  unsetenv("RONDO_CPU");
}

}  // namespace
}  // namespace rondo::cpu
