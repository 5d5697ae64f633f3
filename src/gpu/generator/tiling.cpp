#include "gpu/generator/tiling.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace rondo::gpu {
namespace {

// The model's multiprocessor is an H100's. Times are in its cycles.
constexpr int64_t kModelLanes = 32;
constexpr double kModelSchedulers = 4;
constexpr int64_t kModelRegisters = 65536;
constexpr int64_t kModelSharedBytes = 224 * kKiB;
constexpr double kLoadLatency = 600;
constexpr double kCacheBytesPerCycle = 40;
constexpr double kDispatchCycles = 3500;

constexpr int64_t kMaxThreadRegisters = 224;
constexpr int64_t kMaxNarrowRegisters = 136;  // Devices with narrow subgroups have about half as many.
constexpr int64_t kMaxPartBytes = 32 * kMiB;

// As Stager lays it out.
int64_t staged_quads(const SideLayout& side, int64_t rows, int64_t inner) {
  if (side.along_inner) return 4 * (round_up(rows / 4 * (inner / 4 | 1), 8) + 4);
  return inner * (rows / 4 | (side.threads_along_inner ? 1 : 0));
}

class TilingSearch {
 public:
  TilingSearch(const Context& context, const ProductSizes& sizes)
      : context_(context), sizes_(sizes), multiprocessors_(context.tuning.multiprocessors) {
    for (const ProductSizes::Right& right : sizes.rights) {
      outputs_ = std::max(outputs_, right.outputs);
      least_outputs_ = std::max(least_outputs_, 4 * right.zipped);
      unit_quads_ = std::max(unit_quads_, right.layout.quads);
    }
  }

  Tiling run() {
    if (context_.capabilities.software) {
      // Its compiler is slow, so it gets the smallest kernel that still has slices.
      try_parts({.rows = 16,
                 .outputs = 32,
                 .inner = std::max<int64_t>(16, 4 * unit_quads_),
                 .threads = sizes_.in_order ? 32 : 64});
    } else if (!context_.plan.specialized) {
      try_general_tiles();
    }
    if (best_.threads == 0 || mismatches(best_) > 0) try_every_tile();
    if (best_.threads == 0) fail("matmul: no tile fits the device's shared memory");
    return best_;
  }

 private:
  void try_general_tiles() {
    const int64_t inner = std::max<int64_t>(16, 4 * unit_quads_);
    try_parts({.rows = 32, .outputs = 32, .inner = 32, .threads = sizes_.in_order ? 64 : 128});
    try_parts(
        {.rows = 64, .outputs = 128, .inner = inner, .thread_rows = 8, .thread_outputs = 8, .threads = 128});
  }

  void try_every_tile() {
    constexpr std::array<std::pair<int64_t, int64_t>, 3> kThreadTiles = {{{4, 4}, {8, 4}, {8, 8}}};
    for (const int64_t rows : {4, 8, 16, 32, 64, 128}) {
      for (const int64_t outputs : {4, 8, 16, 32, 64, 96, 128, 192, 256}) {
        if (!is_sensible(rows, outputs)) continue;
        for (const auto& [thread_rows, thread_outputs] : kThreadTiles) {
          if (thread_rows > rows || thread_outputs > outputs) continue;
          try_slices({.rows = rows,
                      .outputs = outputs,
                      .thread_rows = thread_rows,
                      .thread_outputs = thread_outputs});
        }
      }
    }
  }

  // Neither far larger than the result, nor small where there is plenty of work.
  bool is_sensible(int64_t rows, int64_t outputs) const {
    if (outputs < least_outputs_) return false;
    if (rows == context_.tuning.tiled_rows || outputs == context_.tuning.tiled_outputs) return true;
    if (rows >= std::max<int64_t>(2 * sizes_.rows, 32) || outputs >= std::max<int64_t>(2 * outputs_, 64))
      return false;
    const bool could_grow =
        rows < std::min<int64_t>(sizes_.rows, 32) || outputs < std::min<int64_t>(outputs_, 32);
    return !could_grow || tiles(rows, outputs) <= 8 * multiprocessors_;
  }

  void try_slices(Tiling tiling) {
    const int64_t slice = tiling.rows / tiling.thread_rows * (tiling.outputs / tiling.thread_outputs);
    for (const int64_t slices : {1, 2, 3, 4, 8, 16, 32, 64, 128}) {
      tiling.threads = slices * slice;
      if (tiling.threads % kModelLanes != 0 || tiling.threads > 512 || (sizes_.in_order && slices > 1))
        continue;
      for (const int64_t steps : {1, 2, 3, 4, 8, 9}) {
        tiling.inner = 4 * slices * steps;
        const bool uneven = slices % 3 == 0 || steps % 3 == 0;
        const bool whole_periods = sizes_.period > 1 && tiling.inner / 4 % sizes_.period == 0;
        if (tiling.inner >= 8 && (!uneven || whole_periods)) try_parts(tiling);
      }
    }
  }

  void try_parts(Tiling tiling) {
    if (!lay_out(tiling)) return;
    const int64_t count = tiles(tiling.rows, tiling.outputs);
    const int64_t stages = ceil_div(sizes_.inner, tiling.inner);
    const auto consider = [&](int64_t parts) {
      tiling.part_inner = ceil_div(stages, parts) * tiling.inner;
      tiling.parts = ceil_div(sizes_.inner, tiling.part_inner);
      if (tiling.parts > 1 && (sizes_.in_order || part_bytes(tiling) > kMaxPartBytes)) return;
      keep_in_flight(tiling);
      const std::pair score(mismatches(tiling), cycles(tiling));
      if (best_.threads != 0 && score >= best_score_) return;
      best_ = tiling;
      best_score_ = score;
      // A compiler that may use more registers schedules better.
      if (context_.plan.specialized)
        best_.resident = std::min(tiling.resident, ceil_div(count * tiling.parts, multiprocessors_));
    };
    consider(1);
    if (context_.tuning.tiled_parts > 1) consider(context_.tuning.tiled_parts);
    for (int64_t each = 1; each <= std::min<int64_t>(tiling.resident, 6); ++each) {
      if (each * multiprocessors_ >= 2 * count) consider(each * multiprocessors_ / count);
    }
  }

  // Fills in what follows from a tile, unless the device cannot run it.
  bool lay_out(Tiling& tiling) const {
    // A kernel has a word or two of shared memory besides.
    const int64_t room = context_.capabilities.shared_bytes / 16 - 1;
    if (tiling.threads > context_.capabilities.max_threads || tiling.inner / 4 % unit_quads_ != 0)
      return false;
    tiling.left_quads = staged_quads(sizes_.left, tiling.rows, tiling.inner);
    int64_t right_units = 0;
    for (const ProductSizes::Right& right : sizes_.rights) {
      tiling.right_quads =
          std::max(tiling.right_quads, staged_quads(right.layout, tiling.outputs, tiling.inner));
      right_units = std::max(right_units,
                             units(right.layout, tiling.outputs, tiling) * (right.layout.quads > 1 ? 2 : 1));
    }
    const int64_t stage = tiling.left_quads + tiling.right_quads;
    tiling.stages = 2 * stage <= room ? 2 : 1;
    const auto pass = [&] { return tiling.threads * tiling.thread_outputs / 4 * tiling.pass_rows; };
    tiling.pass_rows = tiling.thread_rows;
    while (tiling.pass_rows > 1 && pass() > std::max(tiling.stages * stage, room / 2)) tiling.pass_rows /= 2;
    tiling.shared_quads = std::max(tiling.stages * stage, pass());

    tiling.stage_registers = 4 * (units(sizes_.left, tiling.rows, tiling) + right_units);
    const int64_t registers = registers_of(tiling);
    tiling.resident = resident_of(tiling);
    return tiling.shared_quads <= room &&
           registers <=
               (context_.capabilities.subgroup_size >= 32 ? kMaxThreadRegisters : kMaxNarrowRegisters) &&
           tiling.resident > 0;
  }

  static int64_t registers_of(const Tiling& tiling) {
    return round_up((tiling.thread_outputs + 4) * tiling.thread_rows + tiling.ahead * tiling.stage_registers +
                        (tiling.thread_rows == 4 ? 48 : 56),
                    8);
  }

  static int64_t resident_of(const Tiling& tiling) {
    return std::min({kModelRegisters / (registers_of(tiling) * tiling.threads), 1536 / tiling.threads,
                     kModelSharedBytes / (tiling.shared_quads * 16 + kKiB), int64_t{16}});
  }

  // A stage with little to multiply cannot hide a load, so several are fetched at once, as far as that leaves
  // room for the workgroups. Each is a copy of the inner loop.
  void keep_in_flight(Tiling& tiling) const {
    const int64_t products = tiling.rows * tiling.outputs * tiling.inner / tiling.threads;
    const int64_t each = ceil_div(tiles(tiling.rows, tiling.outputs) * tiling.parts, multiprocessors_);
    const int64_t most = context_.capabilities.software ? 2 : std::min<int64_t>(512 / products, 4);
    tiling.ahead = context_.plan.specialized && unit_quads_ == 1
                       ? std::clamp<int64_t>(most, 1, tiling.part_inner / tiling.inner)
                       : 1;
    while (tiling.ahead > 1 && (registers_of(tiling) > kMaxNarrowRegisters ||
                                resident_of(tiling) < std::min(each, tiling.resident)))
      --tiling.ahead;
  }

  // That a thread loads of one stage.
  static int64_t units(const SideLayout& side, int64_t rows, const Tiling& tiling) {
    return ceil_div(rows * tiling.inner / (4 * side.quads), tiling.threads);
  }

  int64_t tiles(int64_t rows, int64_t outputs) const {
    int64_t across = 0;
    for (const ProductSizes::Right& right : sizes_.rights) across += ceil_div(right.outputs, outputs);
    return sizes_.batch * ceil_div(sizes_.rows, rows) * across;
  }

  int64_t part_bytes(const Tiling& tiling) const {
    return tiling.parts * sizes_.batch * sizes_.rows * round_up(outputs_, 4) * std::ssize(sizes_.rights) * 4;
  }

  int mismatches(const Tiling& tiling) const {
    const Tuning& wanted = context_.tuning;
    const auto differs = [](int setting, int64_t value) { return setting != 0 && setting != value ? 2 : 0; };
    return differs(wanted.tiled_rows, tiling.rows) + differs(wanted.tiled_outputs, tiling.outputs) +
           differs(wanted.tiled_inner, tiling.inner) + differs(wanted.tiled_threads, tiling.threads) +
           differs(wanted.tiled_sums, tiling.thread_rows * tiling.thread_outputs) +
           differs(wanted.tiled_parts == 0 ? 0 : static_cast<int>(reachable_parts(tiling)), tiling.parts) / 2;
  }

  // Parts are whole stages.
  int64_t reachable_parts(const Tiling& tiling) const {
    const int64_t stages = ceil_div(sizes_.inner, tiling.inner);
    return ceil_div(stages, ceil_div(stages, context_.tuning.tiled_parts));
  }

  // What one stage of one workgroup keeps a multiprocessor busy for.
  double stage_cycles(const Tiling& tiling) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double warps = real(tiling.threads / kModelLanes);
    const double products = real(tiling.rows * tiling.outputs * tiling.inner) / kModelLanes;
    const double reads = products * real(tiling.thread_rows + tiling.thread_outputs) /
                         real(4 * tiling.thread_rows * tiling.thread_outputs);
    // An operand that changes costs a cycle at the register file, and rows along the inner axis change more
    // often.
    const int64_t along = (sizes_.left.along_inner ? 1 : 0) + (sizes_.rights[0].layout.along_inner ? 1 : 0);
    const double conflicts = (tiling.thread_outputs == 8 ? 0.25 : 0.4) * (1 + 0.2 * real(along));
    double instructions = products * (1 + conflicts) + reads + 16 * warps;
    double shared = 2 * reads;
    double bytes = 0;
    const bool hoisted = sizes_.period > 1 && tiling.inner / 4 % sizes_.period == 0;
    for (const auto& [side, rows] :
         {std::pair(sizes_.left, tiling.rows), std::pair(sizes_.rights[0].layout, tiling.outputs)}) {
      instructions += warps * real(units(side, rows, tiling) * side.instructions) * (hoisted ? 0.5 : 1);
      shared += real(rows * tiling.inner) / kModelLanes * (side.gathered ? 3 : 2);
      bytes += real(rows * tiling.inner) * (side.gathered || side.quads > 2 ? 1 : 4);
    }
    const std::array limits = {instructions / kModelSchedulers, shared, bytes / kCacheBytesPerCycle};
    // They overlap, but not perfectly.
    return 0.8 * std::ranges::max(limits) + 0.2 * (limits[0] + limits[1] + limits[2]);
  }

  double cycles(const Tiling& tiling) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const int64_t each = ceil_div(tiles(tiling.rows, tiling.outputs) * tiling.parts, multiprocessors_);
    const double stage = stage_cycles(tiling);
    const double stages = real(tiling.part_inner / tiling.inner);
    const double finish = real(tiling.threads * tiling.thread_rows * tiling.thread_outputs) / 16 +
                          real(tiling.rows * tiling.outputs) / 8;
    // Workgroups that run together hide each other's waits.
    const auto round = [&](int64_t together) {
      const double warps = real(together * tiling.threads / kModelLanes);
      const double busy = real(together) * stage * (1 + 2 / warps) + (tiling.stages == 1 ? 120 : 60);
      return kLoadLatency + (stages - 1) * std::max(busy, kLoadLatency / real(tiling.ahead)) + busy +
             real(together) * finish;
    };
    double total = real(each / tiling.resident) * round(tiling.resident);
    if (each % tiling.resident != 0) total += round(each % tiling.resident);
    if (tiling.parts > 1)
      total += kDispatchCycles + real(part_bytes(tiling)) / real(multiprocessors_) / kCacheBytesPerCycle;
    return total;
  }

  const Context& context_;
  const ProductSizes& sizes_;
  int64_t multiprocessors_;
  int64_t outputs_ = 0, least_outputs_ = 4, unit_quads_ = 1;
  Tiling best_;
  std::pair<int, double> best_score_;
};

}  // namespace

Tiling choose_tiling(const Context& context, const ProductSizes& sizes) {
  return TilingSearch(context, sizes).run();
}

}  // namespace rondo::gpu
