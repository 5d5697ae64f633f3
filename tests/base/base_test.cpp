#include <fcntl.h>
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <latch>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/formats.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "base/shared_library.h"
#include "base/system.h"
#include "rondo/shape.h"
#include "support/error_of.h"
#include "support/scratch.h"

namespace rondo {
namespace {

using test::error_of;
using testing::HasSubstr;
using Paths = std::vector<std::string>;

TEST(Types, NamesRoundTripInEitherCase) {
  for (int i = 0; i <= static_cast<int>(DType::TQ2_0); ++i) {
    EXPECT_EQ(parse_dtype(name(static_cast<DType>(i))), static_cast<DType>(i));
  }
  EXPECT_EQ(parse_dtype("Q4_K"), DType::Q4_K);
  EXPECT_EQ(error_of([] { parse_dtype("q4"); }), "unknown element type 'q4'");
}

TEST(Types, ImpossibleSizesAreRefused) {
  EXPECT_THAT(error_of([] { numel({2, -1}); }), HasSubstr("negative"));
  EXPECT_THAT(error_of([] { numel({kGiB, kGiB, kGiB}); }), HasSubstr("too many"));
  std::vector<float> values(32);
  std::vector<std::byte> bytes(33);
  EXPECT_EQ(error_of([&] { dequantize(DType::Q8_0, bytes, values); }),
            "dequantize: 32 q8_0 values take 34 bytes, not 33");
  EXPECT_THAT(error_of([&] { quantize(DType::Q4_K, values, bytes); }), HasSubstr("not whole q4_k blocks"));
}

class Parallel : public testing::Test {
 protected:
  Parallel() { set_thread_count(4); }
  ~Parallel() override { set_thread_count(usable_cores()); }
};

TEST_F(Parallel, NestedLoopsVisitEachIndexOnce) {
  std::vector<std::atomic<int>> visits(30 * 7);
  parallel_for(30, [&](int64_t i) { parallel_for(7, [&](int64_t j) { ++visits[i * 7 + j]; }); });
  parallel_for(0, [&](int64_t i) { ++visits[i]; });
  for (const auto& count : visits) EXPECT_EQ(count, 1);
}

TEST_F(Parallel, AllThreadsRunAtOnceAndAnErrorOfAnyReachesTheCaller) {
  for (int failing = 0; failing < 4; ++failing) {
    std::latch all_running(4);
    const auto body = [&](int64_t i) {
      all_running.arrive_and_wait();
      if (i == failing) fail("item {}", i);
    };
    EXPECT_EQ(error_of([&] { parallel_for(4, body); }), fmt::format("item {}", failing));
  }
  EXPECT_THAT(error_of([] { set_thread_count(0); }), HasSubstr("not 0"));
}

TEST(Files, WritingToAPipeDoesNotReplaceIt) {
  const test::ScratchCache scratch;
  const std::string path = scratch.path() + "/pipe";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  const int reader = open(path.c_str(), O_RDONLY | O_NONBLOCK);
  write_file_atomically(path, "trace");
  std::string received(8, ' ');
  EXPECT_EQ(read(reader, received.data(), received.size()), 5);
  EXPECT_EQ(received, "trace   ");
  close(reader);
}

TEST(System, CoresFollowAffinity) {
  cpu_set_t before;
  cpu_set_t one{};
  ASSERT_EQ(sched_getaffinity(0, sizeof(before), &before), 0);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_EQ(usable_cores(), 1);
  sched_setaffinity(0, sizeof(before), &before);
}

// Lays out the kernel's files below a scratch folder.
struct FakeSystem {
  FakeSystem(std::initializer_list<std::pair<std::string, std::string>> files) {
    for (const auto& [path, contents] : files) write_file_atomically(root + path, contents);
  }

  test::ScratchCache scratch;
  std::string root = scratch.path();
};

TEST(System, CoresFollowTopologyAndTheTightestQuota) {
  const int unlimited = usable_cores(FakeSystem{}.root);
  if (unlimited == 1) GTEST_SKIP() << "this process has one CPU, so no limit would show";
  const auto version_2 = [](const char* parent_limit) {
    return usable_cores(FakeSystem{
        {"/proc/self/cgroup", "0::/a/b\n"},
        {"/sys/fs/cgroup/a/b/cpu.max", "max 100000\n"},
        {"/sys/fs/cgroup/a/cpu.max",
         parent_limit}}.root);
  };
  EXPECT_EQ(version_2("max 100000\n"), unlimited);
  EXPECT_EQ(version_2("50000 100000\n"), 1);
  EXPECT_EQ(version_2("150000 100000\n"), 2);

  const auto version_1 = [](const char* quota) {
    return usable_cores(FakeSystem{
        {"/proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1\n"},
        {"/sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
        {"/sys/fs/cgroup/cpu/cpu.cfs_period_us",
         "100000\n"}}.root);
  };
  EXPECT_EQ(version_1("-1\n"), unlimited);
  EXPECT_EQ(version_1("100000\n"), 1);

  const FakeSystem one_core{};
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    write_file_atomically(
        fmt::format("{}/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", one_core.root, cpu),
        "0-1023\n");
  }
  EXPECT_EQ(usable_cores(one_core.root), 1);
}

TEST(Memory, AvailableIsTheLeastOfTheMachineAndItsGroups) {
  const std::pair<std::string, std::string> machine{"/proc/meminfo",
                                                    "MemTotal: 900 kB\nMemAvailable:    100 kB\n"};
  const FakeSystem unlimited{
      machine, {"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/memory.max", "max\n"}};
  EXPECT_EQ(available_host_memory(unlimited.root), 100 * kKiB);

  const FakeSystem version_2{machine,
                             {"/proc/self/cgroup", "0::/a\n"},
                             {"/sys/fs/cgroup/a/memory.max", "5000\n"},
                             {"/sys/fs/cgroup/a/memory.current", "4000\n"},
                             {"/sys/fs/cgroup/a/memory.stat", "anon 1\ninactive_file 300\nactive_file 20\n"}};
  EXPECT_EQ(available_host_memory(version_2.root), 1320);

  const FakeSystem version_1{
      machine,
      {"/proc/self/cgroup", "3:memory:/docker/1\n"},
      {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n"},
      {"/sys/fs/cgroup/memory/memory.usage_in_bytes", "4000\n"},
      {"/sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 300\n"}};
  EXPECT_EQ(available_host_memory(version_1.root), 1300);
  EXPECT_GT(available_host_memory(), 0);
}

TEST(Memory, PagesAreZeroedAlignedAndCommittedOnTouch) {
  for (const int64_t size : {int64_t{1}, 2 * kMiB, 65 * kMiB + 1}) {
    Pages first(size);
    const Pages pages = std::move(first);
    EXPECT_EQ(reinterpret_cast<intptr_t>(pages.data()) % (size > 1 ? 2 * kMiB : 4 * kKiB), 0);
    unsigned char resident = 1;
    ASSERT_EQ(mincore(pages.data(), 1, &resident), 0);
    EXPECT_EQ(resident & 1, 0);
    EXPECT_EQ(std::exchange(pages.data()[size - 1], std::byte{1}), std::byte{0});
  }
  EXPECT_THAT(error_of([] { const Pages pages(kGiB * kGiB); }),
              HasSubstr("cannot allocate 1152921504606846976 bytes"));
}

TEST(Files, WrittenContentsAreReadAndMapped) {
  const test::ScratchCache scratch;
  const std::string path = scratch.path() + "/a/b/file";
  const std::string contents(100'000, '\0');
  write_file_atomically(path, contents);
  const MappedFile mapped(path);
  EXPECT_EQ(read_file(path), contents);
  write_file_atomically(path, "");
  EXPECT_EQ(mapped.text(), contents);
  EXPECT_TRUE(MappedFile(path).bytes().empty());
  link_file("a/b/file", scratch.path() + "/link");
  link_file(".", scratch.path() + "/loop");
  EXPECT_EQ(list_files(scratch.path()), (Paths{"a/b/file", "link"}));
}

TEST(Files, AFailedWriteLeavesTheOldContentsAndNothingElse) {
  const test::ScratchCache scratch;
  const std::string path = scratch.path() + "/file";
  write_file_atomically(path, "old");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{4, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = error_of([&] { write_file_atomically(path, "too long"); });
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_THAT(error, HasSubstr("File too large"));
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(scratch.files(), Paths{path});
}

TEST(Files, ErrorsNameThePathAndTheReason) {
  const test::ScratchCache scratch;
  const std::string& folder = scratch.path();
  EXPECT_EQ(error_of([&] { read_file(folder + "/x"); }),
            "cannot read " + folder + "/x: No such file or directory");
  EXPECT_EQ(error_of([&] { read_file(folder); }), "cannot read " + folder + ": Is a directory");
  EXPECT_EQ(error_of([&] { const MappedFile file(folder); }),
            "cannot read " + folder + ": it is not a regular file");
}

TEST(Files, PathsThatLeaveTheirFolder) {
  using namespace std::literals;
  for (const auto path : {"a"sv, "a/b"sv, "..a"sv, "a..b/.c"sv})
    EXPECT_TRUE(stays_inside_folder(path)) << path;
  for (const auto path : {""sv, "."sv, ".."sv, "/a"sv, "../a"sv, "a/../../b"sv, "a/"sv, "..\0a"sv}) {
    EXPECT_FALSE(stays_inside_folder(path)) << path;
  }
}

TEST(Files, CacheDirectoryFollowsTheEnvironment) {
  const test::ScopedVariable home("HOME", "/h");
  const test::ScopedVariable no_user_cache("XDG_CACHE_HOME", "");
  const test::ScopedVariable no_cache("RONDO_CACHE_DIR", "");
  EXPECT_EQ(cache_directory(), "/h/.cache/rondo");
  const test::ScopedVariable user_cache("XDG_CACHE_HOME", "/x");
  EXPECT_EQ(cache_directory(), "/x/rondo");
  const test::ScopedVariable cache("RONDO_CACHE_DIR", "/r");
  EXPECT_EQ(cache_directory(), "/r");
}

TEST(SharedLibrary, LoadsTheFirstCandidateThatExists) {
  const SharedLibrary library({"libabsent.so", "libm.so.6"});
  EXPECT_EQ(library.function<double(double)>("floor")(2.5), 2);
  EXPECT_EQ(error_of([&] { library.function<void()>("absent"); }), "libm.so.6 has no function absent");
  EXPECT_THAT(error_of([] { const SharedLibrary absent({"libabsent.so"}); }),
              HasSubstr("cannot load libabsent.so"));
  EXPECT_TRUE(is_file(program_directory() + "/test_base"));
  EXPECT_EQ(bundle_directory(), program_directory() + "/../lib");
}

}  // namespace
}  // namespace rondo
