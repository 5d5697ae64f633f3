#pragma once

#include <functional>
#include <string>
#include <vector>

#include "gpu/generator/kernel_writer.h"

namespace rondo::gpu {

// Sorts each row of an expression's words, as graph::Sort does. Its launches use the start of the scratch
// memory.
class RowSort {
 public:
  RowSort(const Context& context, Expr words, DType type, int64_t kept, bool descending);

  int64_t scratch_bytes() const { return item_bytes_[0] + item_bytes_[1]; }

  // `results` gives the addresses of the values and of their columns, with a comma between.
  std::vector<Launch> launches(const std::function<std::string(KernelWriter&)>& results) const;

 private:
  struct Pass {
    int64_t length = 0;  // Of the rows that it reads.
    int64_t span = 0;    // It sorts pieces of this many items, or else merges runs of `run`.
    int64_t run = 0;
    int64_t kept = 0;  // Of each piece or merge.
    int64_t result_length = 0;
  };

  const Context& context_;
  Expr words_;
  bool floats_;
  uint32_t flipped_;
  int64_t threads_;
  std::vector<Pass> passes_;
  int64_t item_bytes_[2] = {};  // Passes write to two arrays in turn.
};

}  // namespace rondo::gpu
