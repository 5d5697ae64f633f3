#include "gpu/tuning.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "base/fail.h"

namespace rondo::gpu {
namespace {

using Field = std::pair<std::string_view, int Tuning::*>;

constexpr auto kFields = std::to_array<Field>({
    {"multiprocessors", &Tuning::multiprocessors},
    {"matvec_threads", &Tuning::matvec_threads},
    {"matvec_workgroups", &Tuning::matvec_workgroups},
    {"matvec_words", &Tuning::matvec_words},
    {"matmul_rows", &Tuning::matmul_rows},
    {"matmul_outputs", &Tuning::matmul_outputs},
    {"matmul_inner", &Tuning::matmul_inner},
    {"matmul_subgroups_down", &Tuning::matmul_subgroups_down},
    {"matmul_subgroups_across", &Tuning::matmul_subgroups_across},
    {"matmul_stages", &Tuning::matmul_stages},
    {"matmul_ahead", &Tuning::matmul_ahead},
    {"attention_threads", &Tuning::attention_threads},
    {"attention_heads", &Tuning::attention_heads},
    {"attention_workgroups", &Tuning::attention_workgroups},
    {"attention_keys", &Tuning::attention_keys},
    {"attention_short_length", &Tuning::attention_short_length},
    {"attention_subgroups", &Tuning::attention_subgroups},
    {"attention_tile_keys", &Tuning::attention_tile_keys},
    {"streaming", &Tuning::streaming},
});

void apply(std::string_view setting, Tuning& tuning) {
  const size_t equals = setting.find('=');
  const auto* field = std::ranges::find(kFields, setting.substr(0, equals), &Field::first);
  if (equals == std::string_view::npos || field == kFields.end()) {
    fail("RONDO_TUNING: '{}' is not NAME=NUMBER with a known name", setting);
  }
  int& value = tuning.*field->second;
  const char* end = setting.data() + setting.size();
  const auto parsed = std::from_chars(setting.data() + equals + 1, end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || value < 1) {
    fail("RONDO_TUNING: '{}' needs a positive whole number", setting);
  }
}

// Measured on an H100.
constexpr Tuning kHardware = {
    .multiprocessors = 32,
    .matvec_threads = 512,
    .matvec_workgroups = 1,
    .matvec_words = 48,
    .matmul_rows = 128,
    .matmul_outputs = 128,
    .matmul_inner = 64,
    .matmul_subgroups_down = 2,
    .matmul_subgroups_across = 2,
    .matmul_stages = 1,
    .matmul_ahead = 1,
    .attention_threads = 256,
    .attention_heads = 4,
    .attention_workgroups = 2,
    .attention_keys = 8,
    .attention_short_length = 256,
    .attention_subgroups = 8,
    .attention_tile_keys = 64,
};

// A software renderer's compile time grows steeply with a kernel's size, and it gains nothing from loads in
// flight.
constexpr Tuning kSoftware = {
    .multiprocessors = 4,
    .matvec_threads = 64,
    .matvec_workgroups = 2,
    .matvec_words = 12,
    .matmul_rows = 32,
    .matmul_outputs = 32,
    .matmul_inner = 32,
    .matmul_subgroups_down = 2,
    .matmul_subgroups_across = 2,
    .matmul_stages = 1,
    .matmul_ahead = 1,
    .attention_threads = 64,
    .attention_heads = 2,
    .attention_workgroups = 4,
    .attention_keys = 2,
    .attention_short_length = 64,
    .attention_subgroups = 2,
    .attention_tile_keys = 16,
};

}  // namespace

Tuning choose_tuning(const Capabilities& capabilities) {
  const bool software = capabilities.software;
  Tuning tuning = software ? kSoftware : kHardware;
  if (capabilities.multiprocessors > 0) {
    tuning.multiprocessors = capabilities.multiprocessors;
  } else if (!software) {
    // One workgroup for each multiprocessor is best only if their number is known.
    tuning.matvec_threads = 256;
    tuning.matvec_workgroups = 8;
  }
  const char* chosen = std::getenv("RONDO_TUNING");
  for (std::string_view rest = chosen != nullptr ? chosen : ""; !rest.empty();) {
    const size_t end = std::min(rest.find(','), rest.size());
    apply(rest.substr(0, end), tuning);
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return tuning;
}

}  // namespace rondo::gpu
