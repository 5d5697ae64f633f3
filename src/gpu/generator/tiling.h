#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "gpu/generator/launch.h"

// How kernels/tile_product.slang divides a product among workgroups and threads.
namespace rondo::gpu {

// What matters here of an ISide.
struct SideLayout {
  bool along_inner = true;
  bool threads_along_inner = true;
  int64_t quads = 1;      // In a unit.
  int instructions = 4;   // To load and decode a unit, roughly.
  bool gathered = false;  // It loads single elements, most of which are in the first-level cache.
};

// Products of one left side [batch, rows, inner] with one or more right sides [batch, outputs, inner].
struct ProductSizes {
  struct Right {
    int64_t outputs = 1;
    SideLayout layout;
    int64_t zipped = 1;
  };

  int64_t batch = 1, rows = 1, inner = 1;
  SideLayout left;
  std::vector<Right> rights;
  int64_t period = 1;     // Gathering is cheaper in stages of a multiple of this many quads.
  bool in_order = false;  // Each sum must be taken by one thread, from first to last.
};

struct Tiling {
  int64_t rows = 0, outputs = 0, inner = 0;
  int64_t thread_rows = 4, thread_outputs = 4;
  int64_t threads = 0;
  int64_t parts = 1;  // Workgroups that share the inner axis.

  // These follow from the above.
  int64_t part_inner = 0;
  int64_t stages = 1, ahead = 1, pass_rows = 4;
  int64_t left_quads = 0, right_quads = 0, shared_quads = 0;
  int64_t stage_registers = 0;
  int64_t resident = 1;  // Workgroups that should fit on a multiprocessor.
};

// The tiling that a model of the device finds quickest. With sizes given at run time, it picks from two
// tiles.
Tiling choose_tiling(const Context& context, const ProductSizes& sizes);

// One for kernels/convolution_cooperative.slang, where a thread's rows and outputs are a subgroup's. Nothing,
// if the product would leave most of the matrices empty.
std::optional<Tiling> choose_matrix_tiling(const Context& context, const ProductSizes& sizes);

}  // namespace rondo::gpu
