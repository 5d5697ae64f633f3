#include <gmock/gmock.h>

#include <chrono>
#include <set>
#include <thread>

#include "base/files.h"
#include "gpu/disk_cache.h"
#include "support/scratch.h"

namespace rondo::gpu {
namespace {

namespace fs = std::filesystem;

Digest key(int number) { return Digest().with(std::to_string(number)); }

std::vector<std::byte> contents(int number, size_t size = 1000) {
  return std::vector(size, static_cast<std::byte>(number));
}

class DiskCacheTest : public testing::Test {
 protected:
  std::string path(int number) const { return scratch_.path() + "/" + key(number).hex(); }

  test::ScratchCache scratch_;
  DiskCache cache_{scratch_.path(), 16'000};
};

TEST(Digest, DependsOnOrderAndBoundaries) {
  const std::set<Digest> digests = {Digest(),
                                    Digest().with(""),
                                    Digest().with("ab"),
                                    Digest().with("a").with("b"),
                                    Digest().with("b").with("a"),
                                    Digest().with("ab").with("")};
  EXPECT_EQ(digests.size(), 6U);
}

TEST_F(DiskCacheTest, AnotherCacheReadsWhatOneStored) {
  EXPECT_EQ(cache_.load(key(1)), std::nullopt);
  cache_.store(key(1), contents(1));
  cache_.store(key(2), {});
  const DiskCache other(scratch_.path(), 16'000);
  EXPECT_EQ(other.load(key(1)), contents(1));
  EXPECT_EQ(other.load(key(2)), contents(2, 0));
}

TEST_F(DiskCacheTest, AnyDamageIsAMiss) {
  cache_.store(key(1), contents(1, 20));
  const std::string whole = read_file(path(1));
  for (size_t i = 0; i < whole.size(); ++i) {
    write_file_atomically(path(1), whole.substr(0, i));
    EXPECT_EQ(cache_.load(key(1)), std::nullopt) << "cut at " << i;
    std::string flipped = whole;
    flipped[i] ^= 1;
    write_file_atomically(path(1), flipped);
    EXPECT_EQ(cache_.load(key(1)), std::nullopt) << "flipped at " << i;
  }
  write_file_atomically(path(2), whole);
  EXPECT_EQ(cache_.load(key(2)), std::nullopt) << "another key's file";
}

TEST_F(DiskCacheTest, WhatCannotBeWrittenIsNotKept) {
  fs::create_directory(path(1));
  cache_.store(key(1), contents(1));
  EXPECT_EQ(cache_.load(key(1)), std::nullopt);
  cache_.store(key(2), contents(2, 20'000));
  EXPECT_THAT(scratch_.files(), testing::IsEmpty());
}

TEST_F(DiskCacheTest, EvictsTheLeastRecentlyUsedAndNothingForeign) {
  const std::string foreign = scratch_.path() + "/notes.txt";
  write_file_atomically(foreign, std::string(50'000, 'x'));
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(100);
  for (int i = 0; i < 40; ++i) {
    cache_.store(key(i), contents(i));
    fs::last_write_time(path(i), long_ago + std::chrono::hours(i));
    EXPECT_EQ(cache_.load(key(0)), contents(0)) << "after " << i;
    uintmax_t bytes = 0;
    for (const std::string& file : scratch_.files()) bytes += file == foreign ? 0 : fs::file_size(file);
    EXPECT_LE(bytes, 16'000U);
  }
  EXPECT_EQ(cache_.load(key(1)), std::nullopt);
  EXPECT_EQ(cache_.load(key(30)), contents(30));
  EXPECT_TRUE(fs::exists(foreign));
}

TEST_F(DiskCacheTest, RivalWritersLeaveOnlyWholeEntries) {
  const auto churn = [&] {
    DiskCache own(scratch_.path(), 16'000);
    for (int i = 0; i < 200; ++i) {
      own.store(key(i % 20), contents(i % 20));
      const int other = i * 7 % 20;
      EXPECT_EQ(own.load(key(other)).value_or(contents(other)), contents(other));
    }
  };
  std::thread rival(churn);
  churn();
  rival.join();
  for (const std::string& file : scratch_.files()) EXPECT_THAT(file, testing::Not(testing::EndsWith(".tmp")));
}

}  // namespace
}  // namespace rondo::gpu
