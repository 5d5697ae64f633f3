#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "graph/node.h"
#include "graph/offsets.h"

namespace rondo::graph {
namespace {

int64_t below(std::mt19937& random, int64_t limit) { return static_cast<int64_t>(random() % limit); }

Shape random_shape(std::mt19937& random, int64_t size) {
  Shape shape;
  for (int axis = 0; axis < 2; ++axis) {
    int64_t factor = 1 + below(random, 8);
    while (size % factor != 0) --factor;
    shape.push_back(factor);
    size /= factor;
  }
  shape.insert(shape.begin() + below(random, 3), size);
  return shape;
}

// Some slices, flips, transposes and broadcasts of an array of `size` elements.
View random_view(std::mt19937& random, int64_t size) {
  View view = row_major(random_shape(random, size));
  for (int64_t change = below(random, 4); change > 0; --change) {
    const int64_t axis = below(random, 3);
    const int64_t kind = below(random, 4);
    if (kind == 0) {
      const int64_t start = below(random, view.shape[axis]);
      view.offset += start * view.strides[axis];
      view.shape[axis] = 1 + below(random, view.shape[axis] - start);
    } else if (kind == 1) {
      view.offset += (view.shape[axis] - 1) * view.strides[axis];
      view.strides[axis] *= -1;
    } else if (kind == 2) {
      std::swap(view.shape[axis], view.shape[0]);
      std::swap(view.strides[axis], view.strides[0]);
    } else {
      view.strides[axis] = 0;
    }
  }
  return view;
}

TEST(Views, SimplifyingAndReshapingKeepTheElements) {
  std::mt19937 random;
  int reshapes = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const View view = random_view(random, 120);
    ASSERT_EQ(offsets_of(simplified(view)), offsets_of(view));
    const Shape shape = random_shape(random, numel(view.shape));
    if (const auto result = reshaped(view, shape)) {
      ASSERT_EQ(result->shape, shape);
      ASSERT_EQ(offsets_of(*result), offsets_of(view));
      ++reshapes;
    }
  }
  EXPECT_GT(reshapes, 1000);
}

TEST(Views, CompositionEqualsLookingUpTwice) {
  std::mt19937 random;
  int compositions = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const View inner = simplified(random_view(random, 96));
    const View outer = simplified(random_view(random, numel(inner.shape)));
    const auto both = composed(outer, inner);
    if (!both) continue;
    const std::vector<int64_t> table = offsets_of(inner);
    std::vector<int64_t> expected;
    for (const int64_t element : offsets_of(outer)) expected.push_back(table[element]);
    ASSERT_EQ(offsets_of(*both), expected) << "trial " << trial;
    ++compositions;
  }
  EXPECT_GT(compositions, 3000);
}

TEST(Views, OverlapIsNeverMissed) {
  std::mt19937 random;
  int apart = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const View a = random_view(random, 48);
    const View b = random_view(random, 48);
    if (may_overlap(a, b)) continue;
    const std::vector<int64_t> first = offsets_of(a);
    for (const int64_t element : offsets_of(b)) ASSERT_EQ(std::ranges::count(first, element), 0);
    ++apart;
  }
  EXPECT_GT(apart, 50);
}

TEST(Views, RangesOfColumnsDoNotOverlap) {
  EXPECT_FALSE(may_overlap({{4, 3}, {8, 1}, 0}, {{4, 5}, {8, 1}, 3}));
  EXPECT_TRUE(may_overlap({{4, 4}, {8, 1}, 0}, {{4, 5}, {8, 1}, 3}));
}

TEST(Nodes, ALongChainIsOrderedAndReleasedWithoutRecursion) {
  constexpr size_t kLength = 200'000;
  NodePtr node = constant(DType::F32, {}, 0);
  const std::weak_ptr<const Node> first = node;
  for (size_t i = 1; i < kLength; ++i) node = graph::apply(Op::Add, {node, node});
  const std::vector<const Node*> order = topological_order({&node, 1});
  EXPECT_EQ(order.size(), kLength);
  EXPECT_EQ(order.back(), node.get());
  node.reset();
  EXPECT_TRUE(first.expired());
}

}  // namespace
}  // namespace rondo::graph
