#include "gpu/generator/indexing.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace rondo::gpu {
namespace {

struct Axis {
  int64_t size;
  int64_t stride;
};

// Adds `index`, unravelled over `axes` (innermost first) and times their strides. If its lanes count up
// from `first`, which 4 divides, then outer axes are unravelled once for all four.
void add_terms(KernelWriter& kernel, std::string& sum, std::string index, const std::vector<Axis>& axes,
               std::string_view first = {}) {
  int64_t inner = 1;
  for (size_t i = 0; i < axes.size(); inner *= axes[i++].size) {
    if (!first.empty() && inner % 4 == 0) index = fmt::format("{} / {}", first, kernel.size(inner));
    const std::string size = i + 1 < axes.size() ? kernel.size(axes[i].size) : "";
    if (axes[i].stride != 0) {
      sum +=
          fmt::format(" + {}{}{} * {}", index, size.empty() ? "" : " % ", size, kernel.size(axes[i].stride));
    }
    index += " / " + size;
  }
}

// Moves the innermost axes, which make up `columns`, out of `axes`. It fails if a row does not end where an
// axis does.
bool take_column_axes(std::vector<Axis>& axes, int64_t columns, std::vector<Axis>& taken) {
  std::vector<Axis> rest = axes;
  while (columns > 1) {
    const Axis axis = rest.front();
    if (columns % axis.size == 0) {
      taken.push_back(axis);
      rest.erase(rest.begin());
    } else if (axis.size % columns == 0) {
      taken.push_back({columns, axis.stride});
      rest.front() = {axis.size / columns, axis.stride * columns};
    } else {
      return false;
    }
    columns /= taken.back().size;
  }
  axes = rest;
  return true;
}

Offsets::Form form_of(const std::vector<Axis>& axes, int64_t offset, int64_t columns) {
  if (columns % 4 != 0 || axes.front().size % 4 != 0) return Offsets::Form::Scattered;
  if (axes.front().stride == 0) return Offsets::Form::Splat;
  const bool aligned = offset % 4 == 0 && std::all_of(axes.begin() + 1, axes.end(),
                                                      [](Axis axis) { return axis.stride % 4 == 0; });
  return axes.front().stride == 1 && aligned ? Offsets::Form::Run : Offsets::Form::Scattered;
}

}  // namespace

std::string Offsets::as_lanes() const {
  return form == Form::Run ? fmt::format("({} + uint4(0, 1, 2, 3))", text) : fmt::format("uint4({})", text);
}

Offsets write_offsets(KernelWriter& kernel, const View& view, int64_t columns, bool natural) {
  std::vector<Axis> axes;
  for (size_t i = view.shape.size(); i-- > 0;) {
    if (view.shape[i] > 1) axes.push_back({view.shape[i], view.strides[i]});
  }
  const auto broadcast = [](const std::vector<Axis>& some) {
    return std::ranges::all_of(some, [](Axis axis) { return axis.stride == 0; });
  };
  Offsets offsets = {Offsets::Form::Splat, kernel.offset(view.offset)};
  if (broadcast(axes)) return offsets;

  // With sizes given at run time, the source may depend on none of them.
  const bool specialized = kernel.context().plan.specialized;
  offsets.form = specialized ? form_of(axes, view.offset, columns) : Offsets::Form::Scattered;
  const std::string column = offsets.form == Offsets::Form::Scattered ? "lanes" : "column";
  std::vector<Axis> column_axes;
  const bool ends_with_row = natural && (columns == 1 || (axes.size() > 1 && axes[0].size == columns));
  if ((specialized || ends_with_row) && take_column_axes(axes, columns, column_axes)) {
    if (broadcast(column_axes)) offsets.form = Offsets::Form::Splat;
    add_terms(kernel, offsets.text, "row", axes);
    if (specialized && columns % 4 == 0 && offsets.form == Offsets::Form::Scattered) {
      add_terms(kernel, offsets.text, "(column + uint4(0, 1, 2, 3))", column_axes, "column");
    } else {
      add_terms(kernel, offsets.text, column, column_axes);
    }
  } else {
    add_terms(kernel, offsets.text, fmt::format("(row * {} + {})", kernel.size(columns), column), axes);
  }
  return offsets;
}

}  // namespace rondo::gpu
