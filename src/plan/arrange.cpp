#include "plan/arrange.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "graph/rewrite.h"
#include "plan/rounding.h"

namespace rondo::planner {
namespace {

constexpr int64_t kLineAlignment = 8;
constexpr int64_t kLeastPadded = 1 << 16;  // Elements.
constexpr int64_t kTileSide = 128;
constexpr int64_t kShortestShare = 1024;  // Of an inner axis.
constexpr int64_t kMostShares = 16;

// An array, and a view of it.
struct Viewed {
  graph::NodePtr base;
  View view;
};

// Looks through views and widening.
Viewed origin_of(graph::NodePtr node) {
  Viewed origin = {node, graph::row_major(node->shape)};
  for (;; origin.base = origin.base->inputs[0]) {
    const graph::Node& base = *origin.base;
    if (base.kind == graph::Kind::View) {
      const auto both = graph::composed(graph::simplified(origin.view), graph::simplified(base.view));
      const auto shaped = both ? graph::reshaped(*both, node->shape) : std::nullopt;
      if (!shaped) return origin;
      origin.view = *shaped;
    } else if (base.kind != graph::Kind::Apply || base.op != Op::Cast || base.type != DType::F32) {
      return origin;
    }
  }
}

class Arranger {
 public:
  explicit Arranger(const Target& target) : target_(target) {}

  graph::NodePtr operator()(const graph::NodePtr& node) {
    if (node->kind != graph::Kind::Product || node->shape[0] != 1 || !in_halves(rounding_of(*node, target_)))
      return node;
    if (numel(node->shape) == 0 || node->view.shape[2] == 0 || node->inputs.size() > 2) return node;
    const Viewed left = origin_of(node->inputs[0]);
    if (left.base->type != node->inputs[1]->type) return node;
    graph::Node product = *node;
    if (const graph::NodePtr aligned = padded(left)) product.inputs[0] = aligned;
    return split(std::move(product));
  }

 private:
  // Null if the side is small, aligned already, or not all of its base.
  graph::NodePtr padded(Viewed left) {
    const int along = left.view.strides[2] == 1 ? 2 : 1;
    const int64_t width = left.view.shape[along];
    const int64_t lines = left.view.shape[3 - along];
    if (width % kLineAlignment == 0 || lines * width < kLeastPadded || left.view.strides[along] != 1 ||
        left.view.strides[3 - along] != width || lines * width != numel(left.base->shape)) {
      return nullptr;
    }
    const int64_t pitch = round_up(width, kLineAlignment);
    graph::NodePtr& copy = copies_[{left.base, width}];
    if (copy == nullptr) {
      graph::Node whole = {.kind = graph::Kind::Undefined, .type = left.base->type, .shape = {lines, pitch}};
      whole.inputs = {graph::make_node(whole), graph::reshape(left.base, {lines, width})};
      whole.kind = graph::Kind::Update;
      whole.view = {{lines, width}, {pitch, 1}};
      copy = graph::make_node(std::move(whole));
    }
    left.view.strides[3 - along] = pitch;
    return graph::cast(graph::view_of(copy, left.view), DType::F32);
  }

  // The count that takes the fewest waves of tiles, if each share also costs a little for its own sums.
  int64_t shares_of(const graph::Node& product) const {
    const int64_t inner = product.view.shape[2];
    const int64_t tiles = ceil_div(product.shape[1], kTileSide) * ceil_div(product.shape[2], kTileSide);
    const auto cost = [&](int64_t shares) {
      return ceil_div(tiles * shares, target_.multiprocessors) * (inner / shares + kShortestShare / 2);
    };
    int64_t best = 1;
    if (product.batch_invariant || tiles > 2 * target_.multiprocessors) return best;
    for (int64_t shares = 2; shares <= std::min(kMostShares, inner / kShortestShare); ++shares) {
      if (inner % (shares * kLineAlignment) == 0 && cost(shares) < cost(best)) best = shares;
    }
    return best;
  }

  graph::NodePtr split(graph::Node product) const {
    const int64_t shares = shares_of(product);
    if (shares == 1) return graph::make_node(std::move(product));
    const Shape shape = product.shape;
    const int64_t inner = product.view.shape[2];
    const int64_t length = inner / shares;
    product.inputs[0] = graph::view_of(product.inputs[0], {{shares, shape[1], length}, {length, inner, 1}});
    product.shape[0] = product.view.shape[0] = shares;
    product.view.shape[2] = length;
    product.view.strides[0] = length * product.view.strides[2];
    const graph::NodePtr parts = graph::make_node(std::move(product));
    const auto part = [&](int64_t i) {
      return graph::view_of(parts, graph::row_major(shape, i * numel(shape)));
    };
    graph::NodePtr total = part(0);
    for (int64_t i = 1; i < shares; ++i) total = graph::apply(Op::Add, {total, part(i)});
    return total;
  }

  const Target& target_;
  std::map<std::pair<graph::NodePtr, int64_t>, graph::NodePtr> copies_;  // By array and width.
};

}  // namespace

std::vector<graph::NodePtr> arrange_products(std::span<const graph::NodePtr> roots, const Target& target) {
  return graph::rewrite(roots, Arranger(target));
}

}  // namespace rondo::planner
