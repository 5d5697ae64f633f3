#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <random>

#include "gpu_backend/fake_driver.h"
#include "rondo/ops.h"
#include "rondo/saved.h"
#include "saved/manifest.h"
#include "saved/saved_file.h"
#include "support/error_of.h"
#include "support/mutations.h"

namespace rondo::test {
namespace {

using nlohmann::json;

constexpr const char* kModel = SAVED_FIXTURES "/model-v1.rondo";
constexpr const char* kOperations = SAVED_FIXTURES "/operations-v1.rondo";

class SavedReader : public testing::Test, public ScratchPath {
 protected:
  // Empty if the file loads.
  std::string error_for(const std::string& contents, const Device& device = Device::open("cpu")) const {
    std::ofstream(path, std::ios::binary) << contents;
    return error_of([&] { load_programs(path, device); });
  }

  std::string error_after(const std::function<void(json&)>& change) const {
    SavedFile file(kModel);
    json manifest = file.json();
    change(manifest);
    file.manifest = manifest.dump();
    return error_for(file.joined());
  }

  // Every file must load, or be refused by an Error that names it. Both must happen.
  void fuzz(const char* fixture, const Device& device, int rounds) const {
    // clang-format off
    const std::vector<json> hostile = {
        nullptr, true, -1, 0, 1, 2, 3, 255, 1 << 20, 1e99, 0.5, "q4_0", "", "f16", INT64_MAX, INT64_MIN,
        int64_t{1} << 40, int64_t{1} << 53, UINT64_MAX, json::array(), json::object()};
    // clang-format on
    constexpr auto kInsertions =
        std::to_array<std::string_view>({"[", "]", "{", "\"", ",", "-", "9", "0", "\xFF"});
    SavedFile file(fixture);
    const std::string text = file.manifest;
    json manifest = file.json();
    std::vector<json*> values = {&manifest};
    for (size_t i = 0; i < values.size(); ++i) {
      if (!values[i]->is_structured()) continue;
      for (json& item : *values[i]) values.push_back(&item);
    }

    std::mt19937 random;
    int loaded = 0;
    for (int round = 0; round < rounds; ++round) {
      json changed = hostile[random() % hostile.size()];
      json& place = *values[random() % values.size()];
      place.swap(changed);
      file.manifest = round % 4 == 0 ? mutated(text, kInsertions, random) : manifest.dump();
      place.swap(changed);
      const std::string error = error_for(file.joined(), device);
      loaded += error.empty() ? 1 : 0;
      ASSERT_TRUE(error.empty() || error.find(path) != std::string::npos) << error;
    }
    EXPECT_GT(loaded, 0);
    EXPECT_LT(loaded, rounds);
  }
};

int fuzz_rounds(int usual) {
  const char* factor = std::getenv("RONDO_FUZZ_FACTOR");
  return usual * (factor != nullptr ? std::stoi(factor) : 1);
}

TEST_F(SavedReader, TheChecksumIsZlibs) {
  const std::span digits = std::as_bytes(std::span(std::string_view("123456789")));
  EXPECT_EQ(saved::crc32(digits), 0xCBF43926);
  EXPECT_EQ(saved::crc32(digits.subspan(3), saved::crc32(digits.first(3))), 0xCBF43926);
}

TEST_F(SavedReader, SaysWhatIsWrongWithAFile) {
  using testing::HasSubstr;
  const std::string good = read_file(kModel);
  const auto with = [&](size_t at, char byte) { return std::string(good).replace(at, 1, 1, byte); };
  EXPECT_EQ(error_for(good), "");
  EXPECT_EQ(error_for(""), path + " is empty");
  EXPECT_EQ(error_for("GGUF and more than a header's worth of text"), path + " is not a saved program");
  EXPECT_THAT(error_for(good.substr(0, 20)), HasSubstr("is cut short"));
  EXPECT_THAT(error_for(good.substr(0, 1000)), HasSubstr("is cut short: it has 1000 of its"));
  EXPECT_THAT(error_for(good + "\n"), HasSubstr("is damaged: it has"));
  EXPECT_THAT(error_for(with(good.size() - 1, 'x')), HasSubstr("is damaged: its checksum does not match"));
  // Nothing after the version is assumed of a newer file.
  EXPECT_THAT(error_for(with(8, 2).substr(0, 40)),
              HasSubstr("has version 2 of the format, and this release of Rondo reads up to 1"));
  EXPECT_THAT([&] { load_programs(folder); }, refused("not a regular file"));
  EXPECT_THAT([&] { load_programs(path + ".absent"); }, refused("No such file"));

  SavedFile nested(kModel);
  nested.manifest = std::string(100000, '[') + std::string(100000, ']');
  EXPECT_THAT(error_for(nested.joined()), HasSubstr("nested too deeply"));
  EXPECT_THAT(error_after([](json& all) { all["state"][0].erase("shape"); }),
              HasSubstr("state: shape is missing"));
  EXPECT_THAT(error_after([](json& all) { all["state"][0]["buffer"] = 99; }),
              HasSubstr("there is no buffer 99"));
  EXPECT_THAT(error_after([](json& all) { all["state"][0]["offset"] = 4096; }), HasSubstr("beyond the"));
  EXPECT_THAT(error_after([](json& all) {
                all["targets"][0]["buffers"].push_back(
                    json::parse(R"({"heap": 0, "offset": 0, "bytes": 10000000000000})"));
              }),
              HasSubstr("it needs 10000000 MB"));
}

TEST_F(SavedReader, SkipsWhatALaterReleaseMayAdd) {
  EXPECT_EQ(error_after([](json& all) {
              all["remarks"] = {1, 2};
              all["targets"].insert(all["targets"].begin(), json{{"name", "metal"}, {"language", "msl"}});
            }),
            "");
  EXPECT_THAT(error_after([](json& all) { all["targets"][0]["needs"]["warp_drive"] = 1; }),
              testing::HasSubstr("'cpu' needs warp_drive, which only a newer Rondo knows"));
}

TEST_F(SavedReader, RefusesEveryFlippedBitAndEveryCut) {
  const Tensor x = tensor<float>({1, 2}, {2}, Device::open("cpu"));
  compile([&] { x.mul_(2); }).save(path);
  std::string file = read_file(path);
  const auto is_refused = [&](size_t size) {
    return !error_of([&] {
              saved::open_container(path, std::as_bytes(std::span(file)).first(size));
            }).empty();
  };
  for (size_t bit = 0; bit < 8 * file.size(); ++bit) {
    const auto flip = [&] { file[bit / 8] = static_cast<char>(file[bit / 8] ^ 1 << bit % 8); };
    flip();
    ASSERT_TRUE(is_refused(file.size())) << bit;
    flip();
  }
  for (size_t size = 0; size <= file.size(); ++size) ASSERT_EQ(is_refused(size), size < file.size());
}

// These have a right checksum, so that they reach what lies behind it.
TEST_F(SavedReader, SurvivesChangedOperations) { fuzz(kOperations, Device::open("cpu"), fuzz_rounds(150)); }

TEST_F(SavedReader, SurvivesChangedDispatches) {
  gpu::FakeDriver::Notes notes;
  fuzz(kModel, gpu::fake_device({.max_threads = 1024, .preserves_nan = true}, notes), fuzz_rounds(300));
  fuzz(kModel, gpu::fake_device(gpu::webgpu_default_capabilities(), notes), fuzz_rounds(100));
}

TEST_F(SavedReader, AFullDiskLeavesTheOldFile) {
  const Tensor x = ones({100000}, DType::F32, Device::open("cpu"));
  Program program = compile([&] { x.mul_(2); });
  write_file_atomically(path, "old");
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small = {100000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = error_of([&] { program.save(path); });
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(error, testing::HasSubstr("File too large"));
  EXPECT_EQ(read_file(path), "old");
  EXPECT_THAT(list_files(folder), testing::ElementsAre("program.rondo"));
}

}  // namespace
}  // namespace rondo::test
