#include "tensor/autograd/pieces.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/fail.h"
#include "rondo/ops.h"
#include "rondo/sorting.h"
#include "tensor/access.h"
#include "tensor/autograd/differentiable.h"

namespace rondo {
namespace {

using autograd::Piece;

// The axes from the largest stride to the smallest. Those of size 1 stay where they are.
std::vector<int> axes_by_stride(const View& view) {
  std::vector<int> axes(view.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    for (size_t j = i + 1; j < axes.size() && view.shape[i] != 1; ++j) {
      if (view.shape[j] != 1 && std::abs(view.strides[axes[j]]) > std::abs(view.strides[axes[i]]))
        std::swap(axes[i], axes[j]);
    }
  }
  return axes;
}

// The same elements, at rising addresses.
View in_storage_order(const View& view) {
  View ordered{.offset = view.offset};
  for (const int axis : axes_by_stride(view)) {
    ordered.shape.push_back(view.shape[axis]);
    ordered.strides.push_back(std::abs(view.strides[axis]));
    if (view.strides[axis] < 0) ordered.offset += (view.shape[axis] - 1) * view.strides[axis];
  }
  return ordered;
}

Tensor flip_negative_axes(Tensor x, const View& view) {
  for (int axis = 0; axis < x.dim(); ++axis) {
    if (view.strides[axis] < 0) x = x.flip(axis);
  }
  return x;
}

// The piece with its expanded axes summed, at rising addresses.
Piece in_storage_order(Piece piece) {
  for (size_t axis = 0; axis < piece.view.shape.size(); ++axis) {
    if (piece.view.strides[axis] == 0) piece.view.shape[axis] = 1;
  }
  Tensor gradient = flip_negative_axes(sum_to(piece.gradient, piece.view.shape), piece.view);
  const std::vector<int> axes = axes_by_stride(piece.view);
  return {in_storage_order(piece.view), std::ranges::is_sorted(axes) ? gradient : gradient.permute(axes)};
}

// The inverse, for values that cover a whole layout.
Tensor in_layout_order(const Tensor& values, const View& layout) {
  const std::vector<int> axes = axes_by_stride(layout);
  Shape shape;
  std::vector<int> inverse(axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    shape.push_back(layout.shape[axes[i]]);
    inverse[axes[i]] = static_cast<int>(i);
  }
  const Tensor shaped = shape == values.shape() ? values : values.reshape(shape);
  return flip_negative_axes(std::ranges::is_sorted(axes) ? shaped : shaped.permute(inverse), layout);
}

// Sorts the pieces by address, and adds up those of the same view.
void merge_equal_pieces(std::vector<Piece>& pieces) {
  std::ranges::stable_sort(pieces, {}, [](const Piece& piece) {
    return std::tie(piece.view.offset, piece.view.shape, piece.view.strides);
  });
  std::vector<Piece> merged;
  for (Piece& piece : pieces) {
    if (!merged.empty() && merged.back().view == piece.view) {
      merged.back().gradient = merged.back().gradient + piece.gradient;
    } else {
      merged.push_back(std::move(piece));
    }
  }
  pieces = std::move(merged);
}

// For sorted pieces. True is certain.
bool are_disjoint(const std::vector<Piece>& pieces) {
  if (pieces.empty()) return true;
  // Equal pieces at equal distances, as a loop over time leaves them, are one view with another axis.
  View all = pieces[0].view;
  const int64_t step = pieces.size() > 1 ? pieces[1].view.offset - all.offset : 0;
  bool regular = true;
  for (size_t i = 0; i < pieces.size() && regular; ++i) {
    const View& view = pieces[i].view;
    regular = view.shape == all.shape && view.strides == all.strides &&
              view.offset == all.offset + static_cast<int64_t>(i) * step;
  }
  all.shape.push_back(std::ssize(pieces));
  all.strides.push_back(step);
  if (regular && !autograd::overlaps_itself(all)) return true;

  constexpr size_t kMostPairwise = 64;
  if (pieces.size() > kMostPairwise) return false;
  for (size_t i = 0; i < pieces.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (graph::may_overlap(pieces[i].view, pieces[j].view)) return false;
    }
  }
  return true;
}

Tensor join_pieces(const View& layout, std::vector<Piece> pieces, DType type, const Device& device) {
  merge_equal_pieces(pieces);
  int64_t covered = 0;
  for (const Piece& piece : pieces) covered += piece.gradient.numel();
  const bool disjoint =
      std::ranges::none_of(pieces, autograd::overlaps_itself, &Piece::view) && are_disjoint(pieces);
  const autograd::Canvas canvas(layout, type, device, !disjoint || covered != numel(layout.shape));
  for (const Piece& piece : pieces) {
    if (disjoint) {
      canvas.at(piece.view).copy_(piece.gradient);
    } else {
      canvas.add(piece);
    }
  }
  return canvas.at(layout);
}

}  // namespace

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const int added = x.dim() - static_cast<int>(shape.size());
  std::vector<int> axes, summed;
  Shape rows;
  int64_t count = 1;
  for (int axis = 0; axis < x.dim(); ++axis) {
    if (axis < added || shape[axis - added] == 1) {
      summed.push_back(axis);
      count *= x.size(axis);
    } else {
      axes.push_back(axis);
      rows.push_back(x.size(axis));
    }
  }
  if (count == 1) return x.reshape(shape);
  axes.insert(axes.end(), summed.begin(), summed.end());
  rows.push_back(count);
  return sum(x.permute(axes).reshape(std::move(rows)), -1).reshape(shape);
}

namespace autograd {

bool overlaps_itself(const View& view) {
  if (graph::is_contiguous(view) || numel(view.shape) == 0) return false;
  const View ordered = in_storage_order(view);
  int64_t reach = 0;
  for (size_t axis = ordered.shape.size(); axis-- > 0;) {
    if (ordered.shape[axis] > 1 && ordered.strides[axis] <= reach) return true;
    reach += (ordered.shape[axis] - 1) * ordered.strides[axis];
  }
  return false;
}

Tensor assemble(const View& layout, std::vector<Piece> pieces) {
  const DType type = pieces[0].gradient.dtype();
  const Device device = pieces[0].gradient.device();
  if (numel(layout.shape) == 0) return zeros(layout.shape, type, device);
  if (overlaps_itself(layout)) {
    fail(
        "backward: the elements of the expanded tensor {} share their memory, so a view of it gives them no "
        "separate gradients; clone it first",
        to_string(layout.shape));
  }

  const View all = graph::simplified(in_storage_order(layout));
  Tensor total;
  const auto add = [&](const Tensor& term) { total = total.defined() ? total + term : term; };
  std::vector<Piece> parts;
  for (Piece& given : pieces) {
    if (given.gradient.numel() == 0) continue;
    Piece piece = in_storage_order(std::move(given));
    if (graph::simplified(piece.view) == all) {
      add(in_layout_order(piece.gradient, layout));
    } else {
      parts.push_back(std::move(piece));
    }
  }
  if (!parts.empty() || !total.defined()) add(join_pieces(layout, std::move(parts), type, device));
  return total;
}

Tensor add_pieces(const View& layout, const Tensor& total, std::vector<Piece> pieces) {
  const Canvas canvas(layout, total);
  for (Piece& piece : pieces) {
    if (piece.gradient.numel() > 0) canvas.add(in_storage_order(std::move(piece)));
  }
  return canvas.at(layout);
}

Canvas::Canvas(const View& layout, DType type, const Device& device, bool zeroed) {
  const View ordered = in_storage_order(layout);
  first_ = ordered.offset;
  const int64_t count = numel(ordered.shape);
  int64_t span = std::min<int64_t>(count, 1);
  for (size_t axis = 0; axis < ordered.shape.size() && count > 0; ++axis)
    span += (ordered.shape[axis] - 1) * ordered.strides[axis];
  array_ = zeroed || span != count
               ? zeros({span}, type, device)
               : tensor_of(graph::make_node({.kind = graph::Kind::Undefined, .type = type, .shape = {span}}),
                           device);
}

Canvas::Canvas(const View& layout, const Tensor& values)
    : Canvas(layout, values.dtype(), values.device(), false) {
  at(layout).copy_(values);
}

void Canvas::add(const Piece& piece) const {
  if (!overlaps_itself(piece.view)) {
    at(piece.view).add_(piece.gradient);
    return;
  }
  View view = piece.view;
  view.offset -= first_;
  const Tensor places =
      TensorAccess::viewed(arange(array_.numel(), DType::I32, array_.device()), std::move(view));
  array_.copy_(index_add(array_, 0, places, piece.gradient));
}

Tensor Canvas::at(View view) const {
  view.offset -= first_;
  return TensorAccess::viewed(array_, std::move(view));
}

}  // namespace autograd
}  // namespace rondo
