#pragma once

#include <functional>
#include <string>
#include <utility>

#include "rondo/ops.h"
#include "rondo/sphere_model.h"

namespace rondo::sphere {

// On the CPU, with a state `U` and every field that a model without a surface can take.
inline Arguments small_arguments(int64_t lmax = 7) {
  Arguments arguments{.grid = Grid(lmax), .device = Device::open("cpu")};
  const Grid& grid = arguments.grid;
  const Tensor wave =
      sin(arange(grid.npts(), DType::F32, arguments.device) * 0.37).reshape({grid.nlat(), grid.nphi()});
  arguments.fields["noise"] = wave;
  arguments.spectra["U"] = analys(grid, wave);
  return arguments;
}

// A model whose step has these statements from line 2 on, and leaves `u`.
inline Source with_step(const std::string& statements, const std::string& arguments = "",
                        const std::string& rest = "") {
  return {"model.m",
          "function [U, u] = step(U, lam" + (arguments.empty() ? "" : ", " + arguments) + ")\n" + statements +
              "\nend\nfunction [U, u] = init(noise)\n  U = analys(noise);\n  u = noise;\nend\n" + rest};
}

// "LINE:COLUMN: REASON" of the SourceError that `action` throws, or "" if it throws none.
inline std::string mistake_in(const std::function<void()>& action) {
  try {
    action();
  } catch (const SourceError& error) {
    return std::to_string(error.line) + ":" + std::to_string(error.column) + ": " + error.reason;
  }
  return "";
}

}  // namespace rondo::sphere
