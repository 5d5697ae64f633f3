#include "rondo/dtype.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/fail.h"

namespace rondo {
namespace {

struct Traits {
  std::string_view name;
  int64_t block_size;
  int64_t block_bytes;
};

// In the order of DType.
constexpr auto kTraits = std::to_array<Traits>({
    {"f32", 1, 4},        {"f16", 1, 2},      {"bf16", 1, 2},     {"i32", 1, 4},      {"u32", 1, 4},
    {"i8", 1, 1},         {"u8", 1, 1},       {"bool", 1, 1},     {"i64", 1, 8},      {"q4_0", 32, 18},
    {"q4_1", 32, 20},     {"q5_0", 32, 22},   {"q5_1", 32, 24},   {"q8_0", 32, 34},   {"q4_k", 256, 144},
    {"q5_k", 256, 176},   {"q6_k", 256, 210}, {"q2_k", 256, 84},  {"q3_k", 256, 110}, {"iq4_nl", 32, 18},
    {"iq4_xs", 256, 136}, {"mxfp4", 32, 17},  {"tq1_0", 256, 54}, {"tq2_0", 256, 66},
});

const Traits& traits(DType type) { return kTraits.at(static_cast<size_t>(type)); }

}  // namespace

std::string_view name(DType type) { return traits(type).name; }

DType parse_dtype(std::string_view text) {
  const auto same = [](unsigned char typed, char known) { return std::tolower(typed) == known; };
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (std::ranges::equal(text, kTraits[i].name, same)) return static_cast<DType>(i);
  }
  fail("unknown element type '{}'", text);
}

int64_t block_size(DType type) { return traits(type).block_size; }

int64_t block_bytes(DType type) { return traits(type).block_bytes; }

int64_t byte_size(DType type, int64_t count) {
  if (count % block_size(type) != 0) {
    fail("{} values are not whole {} blocks of {}", count, name(type), block_size(type));
  }
  return count / block_size(type) * block_bytes(type);
}

}  // namespace rondo
