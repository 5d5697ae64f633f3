#pragma once

#include <memory>
#include <vector>

#include "rondo/tensor.h"

namespace rondo::autograd {

// Changes the finished gradients of some leaves together, as averaging them over processes does.
class GradientFilter {
 public:
  virtual ~GradientFilter() = default;

  // Those that it is about now.
  virtual std::vector<Tensor> leaves() const = 0;
  // One for each of those, which may be undefined.
  virtual void filter(std::vector<Tensor>& gradients) const = 0;
};

// It applies for as long as it lives.
void add_gradient_filter(const std::shared_ptr<const GradientFilter>& filter);

// The living ones, the oldest first.
std::vector<std::shared_ptr<const GradientFilter>> gradient_filters();

// Applies each filter that is about any of the leaves to their gradients.
void filter_gradients(const std::vector<Tensor>& leaves, std::vector<Tensor>& gradients);

}  // namespace rondo::autograd
