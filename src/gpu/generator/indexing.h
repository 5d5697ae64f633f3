#pragma once

#include <string>

#include "gpu/generator/kernel_writer.h"

namespace rondo::gpu {

// Where a cursor's four lanes lie in a view, as a Slang expression over `row`, `column` and `lanes` (their
// columns).
struct Offsets {
  enum class Form : uint8_t {
    Splat,      // A uint: all four are one element.
    Run,        // A uint that 4 divides: they are neighbours from there.
    Scattered,  // A uint4.
  };

  Form form = Form::Scattered;
  std::string text;

  std::string as_lanes() const;
};

// `view` has an element for each position of a grid with `columns` columns. With sizes given at run time,
// the text depends on `columns` only if that is `natural`: a size of the operation, not a choice of the
// planner.
Offsets write_offsets(KernelWriter& kernel, const View& view, int64_t columns, bool natural = false);

}  // namespace rondo::gpu
