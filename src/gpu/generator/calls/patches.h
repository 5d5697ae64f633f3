#pragma once

#include <cstdint>
#include <optional>

#include "gpu/generator/launch.h"

// How kernels/convolution_patches.slang divides a convolution.
namespace rondo::gpu {

struct SlideSizes {
  int64_t images = 1;                // Times the groups.
  int64_t sources = 1, results = 1;  // Channels in a group.
  int64_t height = 1, width = 1;     // Of the result.
  int64_t taps_down = 1, taps_across = 1;
};

struct Patches {
  int64_t rows = 0, columns = 0;  // Of a patch.
  int64_t down = 1, across = 1;   // Patches in a box.
  int64_t pairs = 0;
  int64_t threads = 0;

  // These follow from the above.
  int64_t line = 0;
  int64_t stage_channels = 0;
  int64_t shared_words = 0;
  int64_t boxes_down = 0, boxes_across = 0, channel_blocks = 0;
};

// Nothing, unless they should be quicker than a product.
std::optional<Patches> choose_patches(const Context& context, const SlideSizes& sizes);

}  // namespace rondo::gpu
