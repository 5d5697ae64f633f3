#include "gpu/generator/calls/patches.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"

namespace rondo::gpu {
namespace {

constexpr int64_t kMaxPatchTaps = 25;
constexpr int64_t kMaxPatchRegisters = 216;

// Times are in cycles of a multiprocessor that runs 128 threads at once, and holds 256 of this kernel's.
class PatchSearch {
 public:
  PatchSearch(const Context& context, const SlideSizes& sizes)
      : context_(context), sizes_(sizes), taps_(sizes.taps_down * sizes.taps_across) {}

  std::optional<Patches> run() {
    const bool software = context_.capabilities.software;
    // A product reaches about 60 multiplications in a cycle, and fewer if it gathers for few channels.
    const int64_t products = sizes_.images * sizes_.height * sizes_.width * taps_ *
                             round_up(sizes_.sources, 4) * (sizes_.results + 24) / 88;
    best_cycles_ =
        software ? std::numeric_limits<int64_t>::max() : 4000 + products / context_.tuning.multiprocessors;
    for (int64_t rows = 2; rows <= (software ? 2 : 8); ++rows) {
      for (int64_t columns = 3; columns <= (software ? 3 : 8); ++columns) {
        for (const int64_t threads : {64, 128, 256}) {
          const int64_t wanted = context_.tuning.tiled_threads;
          if ((threads == 64) == software && threads <= context_.capabilities.max_threads &&
              (wanted == 0 || wanted == threads))
            try_boxes({.rows = rows, .columns = columns, .threads = threads});
        }
      }
    }
    return best_;
  }

 private:
  void try_boxes(Patches patches) {
    for (patches.pairs = 8; patches.pairs <= 64; patches.pairs *= 2) {
      for (patches.down = 1; patches.down * patches.pairs <= patches.threads; patches.down *= 2) {
        for (patches.across = 1; slice_threads(patches) <= patches.threads; patches.across *= 2) {
          if (8 * slice_threads(patches) < patches.threads || !lay_out(patches)) continue;
          const int64_t estimate = cycles(patches);
          if (estimate >= best_cycles_) continue;
          best_cycles_ = estimate;
          best_ = patches;
        }
        patches.across = 1;
      }
    }
  }

  static int64_t slice_threads(const Patches& patches) {
    return patches.down * patches.across * patches.pairs;
  }

  int64_t halo_words(const Patches& patches) const {
    return (patches.rows + sizes_.taps_down - 1) * round_up(patches.columns + sizes_.taps_across - 1, 4);
  }

  // Of a thread, for one stage.
  int64_t loads(const Patches& patches) const {
    return ceil_div(patches.down * patches.across * halo_words(patches), patches.threads) *
               patches.stage_channels +
           ceil_div(2 * patches.pairs * patches.stage_channels, patches.threads) * taps_;
  }

  // Fills in what follows from a box, unless it cannot be run.
  bool lay_out(Patches& patches) const {
    const int64_t rows = patches.down * patches.rows;
    const int64_t columns = patches.across * patches.columns;
    patches.line = std::min(columns, sizes_.width);
    const bool whole_quads = columns >= sizes_.width ? rows >= sizes_.height || rows * sizes_.width % 4 == 0
                                                     : columns % 4 == 0 && sizes_.width % 4 == 0;
    if (!whole_quads) return false;
    patches.boxes_down = ceil_div(sizes_.height, rows);
    patches.boxes_across = ceil_div(sizes_.width, columns);
    patches.channel_blocks = ceil_div(sizes_.results, 2 * patches.pairs);

    const int64_t channel_words =
        patches.down * patches.across * halo_words(patches) +
        patches.pairs * (sizes_.taps_down * round_up(2 * sizes_.taps_across, 4) | 4);
    const int64_t box_words = patches.pairs * (round_up(rows * patches.line, 4) + 1);
    const int64_t slices = patches.threads / slice_threads(patches);
    for (patches.stage_channels = 8; patches.stage_channels >= slices; patches.stage_channels /= 2) {
      patches.shared_words = std::max(patches.stage_channels * channel_words, box_words);
      const int64_t registers =
          2 * (patches.rows * patches.columns + sizes_.taps_across) + loads(patches) + 40;
      if (patches.stage_channels < 2 * std::max(sizes_.sources, slices) && registers <= kMaxPatchRegisters &&
          4 * patches.shared_words < context_.capabilities.shared_bytes)
        return true;
    }
    return false;
  }

  int64_t cycles(const Patches& patches) const {
    const int64_t slices = patches.threads / slice_threads(patches);
    const int64_t pixels = patches.rows * patches.columns;
    const int64_t channel = 2 * pixels * taps_ * 5 / 4 + sizes_.taps_down * (pixels / 2 + 20);
    const int64_t stage = patches.stage_channels / slices * channel + 4 * loads(patches) + 100;
    const int64_t thread =
        ceil_div(sizes_.sources, patches.stage_channels) * stage + pixels * (8 * slices + 16);
    const int64_t each =
        ceil_div(sizes_.images * patches.boxes_down * patches.boxes_across * patches.channel_blocks,
                 context_.tuning.multiprocessors);
    // One thread for each lane hides no latency.
    const int64_t threads = std::max<int64_t>(each * patches.threads, 160);
    return thread * threads / 128 + 2000 * ceil_div(threads, 256);
  }

  const Context& context_;
  const SlideSizes& sizes_;
  int64_t taps_;
  std::optional<Patches> best_;
  int64_t best_cycles_ = 0;
};

}  // namespace

std::optional<Patches> choose_patches(const Context& context, const SlideSizes& sizes) {
  const Capabilities& device = context.capabilities;
  const int64_t taps = sizes.taps_down * sizes.taps_across;
  // Devices with narrow subgroups have too few registers. Whoever sets a product's tile wants a product.
  if (!context.plan.specialized || taps < 3 || taps > kMaxPatchTaps || context.tuning.tiled_rows != 0 ||
      (device.subgroup_size < 32 && !device.software))
    return std::nullopt;
  return PatchSearch(context, sizes).run();
}

}  // namespace rondo::gpu
