#pragma once

#include "graph/node.h"
#include "rondo/tensor.h"

namespace rondo {

// The tensor's present value, in its shape. Its Source nodes name memory that later work may overwrite.
// Throws for weights that are split over several buffers.
graph::NodePtr node_of(const Tensor& x);

// The memory behind a tensor made from host data: one entry, or one for each run of rows of split weights.
std::vector<std::shared_ptr<graph::Memory>> memories_of(const Tensor& x);

// A new tensor with this value.
Tensor tensor_of(graph::NodePtr node, const Device& device);

}  // namespace rondo
