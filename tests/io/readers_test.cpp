#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "io/gguf.h"
#include "io/gguf_types.h"
#include "io/json.h"
#include "io/safetensors.h"
#include "support/error_of.h"
#include "support/scratch.h"

namespace rondo::io {
namespace {

using std::string;
using test::error_of;
using testing::HasSubstr;

constexpr uint64_t kHuge = uint64_t{1} << 62;
constexpr uint32_t kF32 = 0, kQ8_0 = 8, kIQ2_XS = 17, kI2_S = 36;

template <typename T>
string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}
string u32(uint32_t value) { return raw(value); }
string u64(uint64_t value) { return raw(value); }
string text(const string& value) { return u64(value.size()) + value; }
string key(const string& name, uint32_t type, const string& value) { return text(name) + u32(type) + value; }
string array(const string& name, uint32_t type, uint64_t count, const string& values) {
  return key(name, gguf::Array, u32(type) + u64(count) + values);
}

string tensor(const string& name, const std::vector<uint64_t>& sizes, uint32_t type = kF32,
              uint64_t offset = 0) {
  string bytes = text(name) + u32(sizes.size());
  for (const uint64_t size : sizes) bytes += u64(size);
  return bytes + u32(type) + u64(offset);
}

string gguf_file(const std::vector<string>& keys, const std::vector<string>& tensors = {},
                 uint32_t version = 3) {
  string bytes = "GGUF" + u32(version) + u64(tensors.size()) + u64(keys.size());
  for (const string& entry : keys) bytes += entry;
  for (const string& entry : tensors) bytes += entry;
  bytes.resize((bytes.size() + 31) / 32 * 32);
  return bytes + string(100, 'w');
}

string gguf_part(uint16_t index, uint16_t count, int32_t total_tensors, const string& tensor_name) {
  return gguf_file({key("split.no", gguf::U16, raw(index)), key("split.count", gguf::U16, raw(count)),
                    key("split.tensors.count", gguf::I32, raw(total_tensors))},
                   {tensor(tensor_name, {4})});
}

string good_gguf(uint32_t version = 3) {
  return gguf_file({key("small", gguf::I16, raw<int16_t>(-2)), key("real", gguf::F64, raw(0.5)),
                    key("flag", gguf::Bool, "\1"), key("name", gguf::String, text("x")),
                    key("vast", gguf::U64, u64(2 * kHuge)),
                    array("words", gguf::String, 3, text("a") + text("") + text("bc")),
                    array("ids", gguf::I32, 2, raw(7) + raw(-1)), array("scores", gguf::F32, 1, raw(1.5F))},
                   {tensor("a", {4, 2}), tensor("b", {32, 2}, kQ8_0, 32)}, version);
}

string safetensors_file(const string& header) { return text(header) + string(16, 'w'); }

string description(const string& type, const string& shape, const string& range) {
  return R"({"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":)" + range + "}";
}

string one_tensor(const string& type, const string& shape, const string& range) {
  return safetensors_file(R"({"w":)" + description(type, shape, range) + "}");
}

string good_safetensors() {
  return safetensors_file(R"({"a":)" + description("BF16", "[2,2]", "[8,16]") + R"(,"b":)" +
                          description("F32", "[2]", "[0,8]") + "}");
}

class Readers : public testing::Test {
 protected:
  string write(const string& name, const string& contents) {
    write_file_atomically(folder_ + "/" + name, contents);
    return folder_ + "/" + name;
  }

  // The error from reading a file of that name, or "". It must name the file.
  string error(const string& name, const string& contents) {
    const string path = write(name, contents);
    const string message = error_of([&] { read_everything(path); });
    if (!message.empty()) {
      EXPECT_THAT(message, HasSubstr(folder_));
    }
    return message;
  }

  // Touches every byte that the reader hands out.
  static void read_everything(const string& path) {
    const StoredTensors tensors = path.ends_with(".gguf") ? Gguf(path).tensors() : read_safetensors(path);
    for (const StoredTensor& stored : tensors.all()) {
      std::vector<std::byte> copy(byte_size(stored.type, numel(stored.shape)));
      EXPECT_TRUE(stored.unpack_row || copy.size() == stored.bytes.size());
      stored.read_rows(0, copy);
    }
  }

  test::ScratchCache scratch_;
  string folder_ = scratch_.path();
};

TEST_F(Readers, GgufValuesKeepTheirTypes) {
  for (const uint32_t version : {2, 3}) {
    const Gguf file(write("m.gguf", good_gguf(version)));
    EXPECT_EQ(file.at("small").integer(), -2);
    EXPECT_EQ(file.at("small").number(), -2);
    EXPECT_EQ(file.at("real").number(), 0.5);
    EXPECT_TRUE(file.at("flag").boolean());
    EXPECT_EQ(file.at("name").string(), "x");
    EXPECT_EQ(file.at("words").strings(), (std::vector<std::string_view>{"a", "", "bc"}));
    EXPECT_EQ(file.at("ids").integers(), (std::vector<int64_t>{7, -1}));
    EXPECT_EQ(file.at("scores").numbers(), std::vector<float>{1.5});
    EXPECT_EQ(file.tensors().at("b").shape, (Shape{2, 32}));

    EXPECT_EQ(file.find("other"), nullptr);
    EXPECT_EQ(error_of([&] { file.at("other"); }), file.path() + " lacks the key other");
    EXPECT_EQ(error_of([&] { file.tensors().at("c"); }), file.path() + " has no tensor 'c'");
    EXPECT_EQ(error_of([&] { file.at("ids").integer(); }),
              file.path() + ": ids should be an integer, but has the type array of i32");
    EXPECT_THAT(error_of([&] { file.at("real").integer(); }), HasSubstr("has the type f64"));
    EXPECT_THAT(error_of([&] { file.at("ids").strings(); }), HasSubstr("should be an array of strings"));
    EXPECT_THAT(error_of([&] { file.at("vast").integer(); }), HasSubstr("too large: 9223372036854775808"));
  }
}

TEST_F(Readers, MetadataIsReadableDespiteAnUnsupportedTensor) {
  const Gguf file(
      write("m.gguf", gguf_file({key("name", gguf::String, text("x"))}, {tensor("w", {256}, kIQ2_XS)})));
  EXPECT_EQ(file.at("name").string(), "x");
  EXPECT_THAT(
      error_of([&] { file.tensors(); }),
      HasSubstr(
          "tensor 'w' has the unsupported type IQ2_XS; weights can be F32, F16, Q4_0, Q4_1, Q5_0, Q5_1, "
          "Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, BF16, TQ1_0, TQ2_0, I2_S, MXFP4"));
}

TEST_F(Readers, MalformedGgufIsRefusedWithItsCause) {
  const string flag = key("flag", gguf::Bool, "\1");
  const std::pair<string, const char*> cases[] = {
      {"", "is empty"},
      {"<!DOCTYPE html>", "is not a GGUF file"},
      {"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"},
      {gguf_file({}, {}, 1), "has GGUF version 1"},
      {gguf_file({}, {}, 3 << 24), "is big-endian"},
      {"GGUF" + u32(3) + u64(kHuge) + u64(0), "declares 4611686018427387904 tensors"},
      {"GGUF" + u32(3) + u64(0) + u64(kHuge), "metadata keys, and the limit is"},
      {gguf_file({u64(kHuge)}), "bytes in a name"},
      {gguf_file({key("k", gguf::String, u64(-1))}), "is truncated or damaged"},
      {gguf_file({array("k", gguf::U32, kHuge, "")}), "is truncated or damaged"},
      {gguf_file({array("k", gguf::String, kHuge, "")}), "is truncated or damaged"},
      {gguf_file({array("k", gguf::Array, 1, "")}), "k is an array of arrays"},
      {gguf_file({key("k", 13, "")}), "k has the unknown type 13"},
      {gguf_file({flag, flag}), "key 'flag' appears twice"},
      {gguf_file({key("general.alignment", gguf::U32, u32(0))}), "general.alignment is 0"},
      {gguf_file({key("general.alignment", gguf::U32, u32(24))}), "general.alignment is 24"},
      {gguf_file({}, {tensor("w", {1, 1, 1, 1, 1})}), "has 5 axes"},
      {gguf_file({}, {tensor("w", {2 * kHuge})}), "impossible shape"},
      {gguf_file({}, {tensor("w", {kHuge, 4})}), "impossible shape"},
      {gguf_file({}, {tensor("w", {kHuge, 0})}), "impossible shape"},
      {gguf_file({}, {tensor("w", {16, 2}, kQ8_0)}), "rows of 16 values, which are not whole q8_0 blocks"},
      {gguf_file({}, {tensor("w", {128}, kI2_S)}), "no matrix of whole I2_S blocks"},
      {gguf_file({}, {tensor("w", {16, 8}, kI2_S)}), "rows of 16 values, which is no multiple of 32"},
      {gguf_file({}, {tensor("w", {128, 1}, kI2_S)}), "outside the range of f16"},
      {gguf_file({}, {tensor("w", {128, 3}, kI2_S)}), "is truncated"},
      {gguf_file({}, {tensor("w", {1}, 999)}), "unsupported type 999"},
      {gguf_file({}, {tensor("w", {1}, kF32, 4)}), "offset 4, not a multiple of 32"},
      {gguf_file({}, {tensor("w", {8}, kF32, -32)}), "impossible offset"},
      {gguf_file({}, {tensor("a", {9}), tensor("b", {1}, kF32, 32)}), "tensor 'b' overlaps"},
      {gguf_file({}, {tensor("w", {1}), tensor("w", {1}, kF32, 32)}), "tensor 'w' appears twice"},
      {gguf_part(0, 2, 2, "w"), "is one of 2 parts, so its name must end like -00001-of-00002.gguf"},
  };
  for (const auto& [contents, cause] : cases) EXPECT_THAT(error("m.gguf", contents), HasSubstr(cause));
}

TEST_F(Readers, PartsMustBelongTogether) {
  const string second = "m-00002-of-00002.gguf";
  EXPECT_THAT(error("m-00001-of-00002.gguf", gguf_part(0, 2, 2, "a")),
              HasSubstr("part 2 of 2 is missing: " + folder_ + "/" + second));
  EXPECT_EQ(error(second, gguf_part(1, 2, 2, "b")), "");
  EXPECT_THAT(error(second, gguf_part(0, 2, 2, "b")), HasSubstr(second + " is not part 2 of 2"));
  EXPECT_THAT(error(second, gguf_part(1, 2, 2, "a")), HasSubstr("tensor 'a' appears twice"));
  write(second, gguf_part(1, 2, 3, "b"));
  EXPECT_THAT(error("m-00001-of-00002.gguf", gguf_part(0, 2, 3, "a")),
              HasSubstr("hold 2 tensors, but should hold 3"));
}

TEST_F(Readers, MalformedSafetensorsIsRefusedWithItsCause) {
  const string four_bytes = description("F32", "[1]", "[0,4]");
  const std::pair<string, const char*> cases[] = {
      {"<!DOCTYPE html>", "is not a safetensors file"},
      {"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"},
      {safetensors_file("[]"), "is not a safetensors file"},
      {safetensors_file("{\xFF"), "is not valid JSON"},
      {safetensors_file(string(100'000, '[')), "nested more than 128 deep"},
      {safetensors_file(R"({"w":1})"), "tensor 'w' has no valid"},
      {one_tensor("F8_E4M3", "[1]", "[0,1]"), "unsupported type F8_E4M3"},
      {one_tensor("F32", "[-1]", "[0,4]"), "no valid shape"},
      {one_tensor("F32", "[1.5]", "[0,4]"), "no valid shape"},
      {one_tensor("F32", "[18446744073709551615]", "[0,4]"), "no valid shape"},
      {one_tensor("F32", "[4294967296,4294967296]", "[0,0]"), "impossible shape"},
      {one_tensor("F32", "[1]", "[0]"), "no valid data_offsets"},
      {one_tensor("F32", "[1]", "[4,0]"), "has -4 bytes"},
      {one_tensor("F32", "[1]", "[0,8]"), "has 8 bytes, but f32 [1] takes 4"},
      {safetensors_file(R"({"a":)" + four_bytes + R"(,"b":)" + four_bytes + "}"), "tensor 'b' overlaps"},
  };
  for (const auto& [contents, cause] : cases) EXPECT_THAT(error("m.safetensors", contents), HasSubstr(cause));
}

TEST_F(Readers, ShardsStayInsideTheFolder) {
  EXPECT_THAT(error_of([&] { read_safetensors(folder_); }), HasSubstr("has neither model.safetensors nor"));
  const string outside = write("outside.safetensors", good_safetensors());
  const std::pair<string, const char*> cases[] = {
      {R"({"a":"../outside.safetensors"})", "not a file inside its folder"},
      {R"({"a":")" + outside + R"("})", "not a file inside its folder"},
      {R"({"a":"absent.safetensors"})", "model/absent.safetensors: No such file"},
      {R"({"a":1})", "has a number where"},
      {"[]", "has no weight_map"},
  };
  for (const auto& [weight_map, cause] : cases) {
    write("model/model.safetensors.index.json", R"({"weight_map":)" + weight_map + "}");
    EXPECT_THAT(error_of([&] { read_safetensors(folder_ + "/model"); }), HasSubstr(cause));
  }
}

TEST_F(Readers, EveryTruncationNamesTheFileAndBothSizes) {
  for (const auto& [name, whole, data_size] :
       {std::tuple{"m.gguf", good_gguf(), 100}, std::tuple{"m.safetensors", good_safetensors(), 16}}) {
    ASSERT_EQ(error(name, whole), "");
    for (size_t size = 4; size < whole.size(); ++size) {
      const string message = error(name, whole.substr(0, size));
      EXPECT_THAT(message, HasSubstr(name + string(" is truncated")));
      EXPECT_THAT(message, HasSubstr("it has " + std::to_string(size) + " bytes"));
      if (size >= whole.size() - data_size) {
        EXPECT_THAT(message, HasSubstr("its tensors need " + std::to_string(whole.size())));
      }
    }
  }
}

// Anything but an Error that names the file fails the test, as does a read out of bounds.
TEST_F(Readers, RandomDamageGivesAnErrorOrAReadableFile) {
  std::mt19937 random;
  for (const auto& [name, whole] :
       {std::pair{"m.gguf", good_gguf()}, std::pair{"m.safetensors", good_safetensors()}}) {
    int refused = 0;
    for (int trial = 0; trial < 1000; ++trial) {
      string damaged = whole;
      for (int i = 0; i <= trial % 3; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
      refused += !error(name, damaged).empty();
    }
    EXPECT_GT(refused, 300);
  }
}

// Damage to single bytes seldom leaves a header that parses. These do, with sizes near every limit.
TEST_F(Readers, RandomHeadersGiveAnErrorOrAReadableFile) {
  std::mt19937 random;
  const auto pick = [&](const auto& choices) { return choices[random() % std::size(choices)]; };
  constexpr uint64_t kUsual[] = {0, 1, 2, 4, 32, 96, 128, 256};
  constexpr uint64_t kExtreme[] = {1ULL << 28,    1ULL << 32, 1ULL << 56, kHuge,
                                   2 * kHuge - 1, 2 * kHuge,  -32ULL};
  constexpr const char* kTypeNames[] = {"F32", "BF16", "U8", "I64"};
  const auto number = [&] { return random() % 12 == 0 ? pick(kExtreme) : pick(kUsual); };
  int read_gguf = 0;
  int read_safetensors = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    std::vector<uint64_t> sizes(random() % 4);
    for (uint64_t& size : sizes) size = number();
    const uint32_t type = trial % 5 == 0 ? kI2_S : pick(gguf::kTensorTypes).code;
    const uint64_t offset = 32 * number();
    read_gguf +=
        error("m.gguf", gguf_file({}, {tensor("w", sizes, type, offset)}) + string(20'000, '?')).empty();

    const uint64_t end = offset + std::reduce(sizes.begin(), sizes.end(), uint64_t{4}, std::multiplies());
    const string file =
        one_tensor(pick(kTypeNames), nlohmann::json(sizes).dump(), nlohmann::json({offset, end}).dump());
    read_safetensors += error("m.safetensors", file + string(20'000, '?')).empty();
  }
  for (const int read : {read_gguf, read_safetensors})
    EXPECT_THAT(read, testing::AllOf(testing::Gt(100), testing::Lt(900)));
}

TEST_F(Readers, JsonAsPeopleSaveIt) {
  EXPECT_EQ(read_json(write("a.json", "\xEF\xBB\xBF{\r\n\"a\": 1}\r\n")).at("a").get<int>(), 1);
  EXPECT_TRUE(parse_json("\"\\\"" + string(200, '[') + "\"", "text").is_string());
  EXPECT_TRUE(parse_json(string(128, '[') + string(128, ']'), "text").is_array());
  EXPECT_EQ(error_of([] { parse_json(string(129, '[') + string(129, ']'), "text"); }),
            "text is nested more than 128 deep");
  EXPECT_THAT(error_of([&] { read_json(write("b.json", "{\n\"a\": }")); }),
              HasSubstr("b.json is not valid JSON: parse error at line 2"));
}

}  // namespace
}  // namespace rondo::io
