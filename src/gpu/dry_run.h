#pragma once

#include <cstdint>
#include <vector>

#include "gpu/generator/launch.h"

namespace rondo::gpu {

// A plan's launches, generated without a device. Their arguments hold made-up addresses, each of which has a
// high word of its own and a low word of zero.
struct DryRun {
  static constexpr uint64_t kScratch = uint64_t{0xADD00000} << 32;
  static constexpr uint64_t kCounters = uint64_t{0xADD00001} << 32;
  static constexpr uint64_t kConstants = uint64_t{0xADD00002} << 32;
  static constexpr uint64_t address_of(BufferId buffer) { return (uint64_t{0xADD00003} + buffer) << 32; }

  std::vector<Launch> launches;
  std::vector<std::vector<uint32_t>> constants;  // What the launches expect at kConstants, in their order.
  int64_t scratch_bytes = 0;
};

DryRun dry_run(const Plan& plan, const Capabilities& capabilities, const Tuning& tuning);

}  // namespace rondo::gpu
