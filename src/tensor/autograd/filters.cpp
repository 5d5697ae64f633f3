#include "tensor/autograd/filters.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>

namespace rondo::autograd {
namespace {

std::mutex filters_mutex;
std::vector<std::weak_ptr<const GradientFilter>> added_filters;

}  // namespace

void add_gradient_filter(const std::shared_ptr<const GradientFilter>& filter) {
  const std::scoped_lock lock(filters_mutex);
  std::erase_if(added_filters, [](const auto& added) { return added.expired(); });
  added_filters.push_back(filter);
}

std::vector<std::shared_ptr<const GradientFilter>> gradient_filters() {
  const std::scoped_lock lock(filters_mutex);
  std::vector<std::shared_ptr<const GradientFilter>> living;
  for (const auto& added : added_filters) {
    if (auto filter = added.lock()) living.push_back(std::move(filter));
  }
  return living;
}

void filter_gradients(const std::vector<Tensor>& leaves, std::vector<Tensor>& gradients) {
  for (const auto& filter : gradient_filters()) {
    std::unordered_map<const void*, size_t> places;
    for (size_t i = 0; i < leaves.size(); ++i) places[leaves[i].identity()] = i;
    const std::vector<Tensor> own = filter->leaves();
    const auto is_given = [&](const Tensor& leaf) { return places.contains(leaf.identity()); };
    if (std::ranges::none_of(own, is_given)) continue;
    std::vector<Tensor> filtered(own.size());
    for (size_t i = 0; i < own.size(); ++i) {
      if (is_given(own[i])) filtered[i] = gradients[places[own[i].identity()]];
    }
    filter->filter(filtered);
    for (size_t i = 0; i < own.size(); ++i) {
      if (is_given(own[i])) gradients[places[own[i].identity()]] = filtered[i];
    }
  }
}

}  // namespace rondo::autograd
