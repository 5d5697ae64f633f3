#pragma once

#include <vector>

#include "graph/view.h"
#include "rondo/tensor.h"

// The gradients of views. Each is a piece of its storage's gradient, and the pieces are put together once, in
// the storage's own order, however many views lie between.
namespace rondo::autograd {

struct Piece {
  View view;  // In the storage.
  Tensor gradient;
};

// Whether two elements of the view may be one of its storage. False is certain.
bool overlaps_itself(const View& view);

// The sum of at least one piece, as the gradient of a tensor with this layout that holds them all.
Tensor assemble(const View& layout, std::vector<Piece> pieces);
// As `total + assemble(layout, pieces)`, but a plan need touch only the pieces' elements.
Tensor add_pieces(const View& layout, const Tensor& total, std::vector<Piece> pieces);

// A new array that stands for the part of a storage which `layout` spans.
class Canvas {
 public:
  Canvas(const View& layout, const Tensor& values);
  // Of zeros, unless the caller will write every element of the layout.
  Canvas(const View& layout, DType type, const Device& device, bool zeroed);

  Tensor at(View view) const;
  void add(const Piece& piece) const;

 private:
  Tensor array_;
  int64_t first_ = 0;
};

}  // namespace rondo::autograd
