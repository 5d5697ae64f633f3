#include "gpu/tuning.h"

#include <array>

namespace rondo::gpu {
namespace {

constexpr auto kFields = std::to_array<TuningField>({
    {"multiprocessors", &Tuning::multiprocessors},
    {"matvec_threads", &Tuning::matvec_threads},
    {"matvec_workgroups", &Tuning::matvec_workgroups},
    {"matvec_words", &Tuning::matvec_words},
    {"wide_matvec_threads", &Tuning::wide_matvec_threads},
    {"wide_matvec_workgroups", &Tuning::wide_matvec_workgroups},
    {"wide_matvec_words", &Tuning::wide_matvec_words},
    {"matvec_registers", &Tuning::matvec_registers},
    {"matmul_rows", &Tuning::matmul_rows},
    {"matmul_outputs", &Tuning::matmul_outputs},
    {"matmul_inner", &Tuning::matmul_inner},
    {"matmul_subgroups_down", &Tuning::matmul_subgroups_down},
    {"matmul_subgroups_across", &Tuning::matmul_subgroups_across},
    {"matmul_stages", &Tuning::matmul_stages},
    {"warpgroup_rows", &Tuning::warpgroup_rows},
    {"warpgroup_outputs", &Tuning::warpgroup_outputs},
    {"warpgroup_count", &Tuning::warpgroup_count},
    {"warpgroup_stages", &Tuning::warpgroup_stages},
    {"skinny_rows", &Tuning::skinny_rows},
    {"skinny_tokens", &Tuning::skinny_tokens},
    {"skinny_subgroups", &Tuning::skinny_subgroups},
    {"skinny_strips", &Tuning::skinny_strips},
    {"tiled_rows", &Tuning::tiled_rows},
    {"tiled_outputs", &Tuning::tiled_outputs},
    {"tiled_inner", &Tuning::tiled_inner},
    {"tiled_threads", &Tuning::tiled_threads},
    {"tiled_sums", &Tuning::tiled_sums},
    {"tiled_parts", &Tuning::tiled_parts},
    {"attention_threads", &Tuning::attention_threads},
    {"attention_heads", &Tuning::attention_heads},
    {"attention_workgroups", &Tuning::attention_workgroups},
    {"attention_keys", &Tuning::attention_keys},
    {"attention_short_length", &Tuning::attention_short_length},
    {"attention_registers", &Tuning::attention_registers},
    {"attention_subgroups", &Tuning::attention_subgroups},
    {"attention_tile_keys", &Tuning::attention_tile_keys},
    {"attention_stages", &Tuning::attention_stages},
    {"legendre_load", &Tuning::legendre_load},
    {"legendre_threads", &Tuning::legendre_threads},
});

// All three measured on an H100.
constexpr Tuning kVulkan = {
    .multiprocessors = 32,
    .matvec_threads = 256,
    .matvec_workgroups = 2,
    .matvec_words = 48,
    .wide_matvec_threads = 1024,
    .wide_matvec_workgroups = 1,
    .wide_matvec_words = 24,
    .matmul_rows = 128,
    .matmul_outputs = 128,
    .matmul_inner = 64,
    .matmul_subgroups_down = 2,
    .matmul_subgroups_across = 2,
    .matmul_stages = 1,
    .attention_threads = 256,
    .attention_heads = 2,
    .attention_workgroups = 2,
    .attention_keys = 8,
    .attention_short_length = 256,
    .attention_subgroups = 8,
    .attention_tile_keys = 64,
    .attention_stages = 1,
};

constexpr Tuning kCuda = [] {
  Tuning tuning = kVulkan;
  // With dependent launch, a matvec is fastest with a multiprocessor to itself.
  tuning.matvec_threads = 1024;
  tuning.matvec_workgroups = 1;
  tuning.matvec_words = tuning.wide_matvec_words = 28;
  // CUDA has the shared memory for a second stage.
  tuning.matmul_stages = tuning.attention_stages = 2;
  return tuning;
}();

// Through WGSL, kernels are faster with less in flight for each thread.
constexpr Tuning kWebGpu = [] {
  Tuning tuning = kVulkan;
  tuning.matvec_words = 24;
  tuning.attention_heads = 1;
  tuning.attention_keys = 2;
  return tuning;
}();

// A software renderer's compile time grows steeply with a kernel's size, and it gains nothing from loads in
// flight.
constexpr Tuning kSoftware = {
    .multiprocessors = 4,
    .matvec_threads = 64,
    .matvec_workgroups = 2,
    .matvec_words = 12,
    .wide_matvec_threads = 128,
    .wide_matvec_workgroups = 1,
    .wide_matvec_words = 12,
    .matmul_rows = 32,
    .matmul_outputs = 32,
    .matmul_inner = 32,
    .matmul_subgroups_down = 2,
    .matmul_subgroups_across = 2,
    .matmul_stages = 1,
    .skinny_tokens = 16,
    .skinny_subgroups = 4,
    .attention_threads = 64,
    .attention_heads = 2,
    .attention_workgroups = 4,
    .attention_keys = 2,
    .attention_short_length = 64,
    .attention_subgroups = 2,
    .attention_tile_keys = 16,
    .attention_stages = 1,
};

}  // namespace

std::span<const TuningField> tuning_fields() { return kFields; }

Tuning default_tuning(const Capabilities& capabilities) {
  Tuning tuning = capabilities.language == Language::Cuda   ? kCuda
                  : capabilities.language == Language::Wgsl ? kWebGpu
                                                            : kVulkan;
  if (capabilities.software) {
    tuning = kSoftware;
  } else if (capabilities.multiprocessors > 0) {
    tuning.multiprocessors = capabilities.multiprocessors;
  } else {
    // Exactly filling the multiprocessors is best only if their number is known.
    tuning.matvec_workgroups = tuning.wide_matvec_workgroups = 8;
    tuning.wide_matvec_threads = tuning.matvec_threads;
  }
  // Narrow subgroups hold as many sums in each thread only with smaller shares of a tile.
  if (!capabilities.software && capabilities.subgroup_size < 32)
    tuning.matmul_subgroups_down = tuning.matmul_subgroups_across = 4;
  return tuning;
}

}  // namespace rondo::gpu
