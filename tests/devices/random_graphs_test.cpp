#include <algorithm>

#include "devices/device_test.h"
#include "plan/backend.h"

namespace rondo::test {
namespace {

ON_EVERY_DEVICE(RandomGraphs, false);

// Grows a pool of matrices by random operations on its members, mutation through views among them. The same
// seed builds the same graph. Nothing divides by a number near zero, and values stay moderate.
class Builder {
 public:
  Builder(uint32_t seed, In inputs) : random_(seed), pool_(inputs), inputs_(inputs) {}

  Tensors build(int operations) {
    for (int i = 0; i < operations; ++i) pool_.push_back(grow(pick()));
    return {pool_.back(), pool_[pool_.size() - 2], pick(), pick()};
  }

 private:
  int choose(int count) { return static_cast<int>(random_.between(0, count - 1)); }

  // Mostly a recent member, so that chains grow long.
  Tensor pick() {
    const int count = static_cast<int>(pool_.size());
    return pool_[count - 1 - choose(choose(3) == 0 ? count : std::min(count, 3))];
  }

  // Another member, cut or repeated to this shape.
  Tensor partner(const Shape& shape) {
    Tensor x = pick();
    if (x.size(0) != shape[0] && x.size(1) == shape[0]) x = x.transpose(0, 1);
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t length = x.size(axis) >= shape[axis] ? shape[axis] : 1;
      const int64_t start = random_.between(0, x.size(axis) - length);
      x = x.slice(axis, start, start + length);
    }
    return x.expand(shape);
  }

  Tensor grow(const Tensor& x) {
    switch (choose(10)) {
      case 0:
        return unary(x);
      case 1:
      case 2:
      case 3:
        return binary(x, partner(x.shape()));
      case 4:
      case 5:
        return rearranged(x);
      case 6:
      case 7:
        return by_rows(x);
      case 8:
        return product(x);
      default:
        return mutated(choose(2) == 0 ? x.clone() : inputs_[choose(static_cast<int>(inputs_.size()))]);
    }
  }

  Tensor unary(const Tensor& x) {
    switch (choose(5)) {
      case 0:
        return tanh(x);
      case 1:
        return silu(x);
      case 2:
        return sqrt(abs(x) + 1);
      case 3:
        return x.to(F16).to(F32);
      default:
        return 0.5 - x;
    }
  }

  Tensor binary(const Tensor& a, const Tensor& b) {
    switch (choose(5)) {
      case 0:
        return a + b;
      case 1:
        return a * sigmoid(b);
      case 2:
        return a / (b * b + 1);
      case 3:
        return maximum(a, b * 0.75);
      default:
        return where(a > 0.3, a, b);
    }
  }

  // A permutation of the axis, or a part of one.
  Tensor shuffle(int64_t count, int64_t length) {
    return (arange(count, I32, inputs_[0].device()) * 101 + choose(50)) % length;
  }

  Tensor rearranged(const Tensor& x) {
    const int axis = choose(2);
    switch (choose(7)) {
      case 0:
        return x.transpose(0, 1);
      case 1:
        return x.flip(axis);
      case 2:
        return x.reshape({x.size(1), x.size(0)});
      case 3:
        return x.slice(axis, x.size(axis) / 4, x.size(axis), 1 + choose(2));
      case 4:
        return roll(x, 1 + choose(5), axis);
      case 5:
        return index_select(x, axis, shuffle(x.size(axis), x.size(axis)));
      default:
        return x.size(axis) > 40 ? x : cat({x, partner(x.shape())}, axis);
    }
  }

  Tensor by_rows(const Tensor& x) {
    const int axis = choose(4) == 0 ? 0 : 1;
    switch (choose(6)) {
      case 0:
        return rms_norm(x, {}, 0.1F);
      case 1:
        return layer_norm(x, {}, {}, 0.1F);
      case 2:
        return softmax(x, axis);
      case 3:
        return x - amax(x, axis, true);
      case 4: {
        // A running statistic, kept in an input.
        const Tensor statistic = inputs_[choose(static_cast<int>(inputs_.size()))].select(axis, 0);
        const Tensor totals = mean(partner({statistic.size(0), x.size(1)}), 1);
        statistic.copy_(0.5 * (statistic + totals));
        return x;
      }
      default:
        return mean(x, axis, true);
    }
  }

  Tensor product(const Tensor& x) {
    const int64_t outputs = random_.between(1, 20);
    return linear(x, partner({outputs, x.size(1)})) * (1 / static_cast<double>(x.size(1)));
  }

  Tensor mutated(const Tensor& x) {
    const int axis = choose(2);
    const Tensor part = x.slice(axis, random_.between(0, x.size(axis) - 1), x.size(axis));
    const Tensor source = partner(part.shape());
    switch (choose(3)) {
      case 0:
        part.copy_(source);
        break;
      case 1:
        part.add_(source);
        break;
      default:
        x.index_copy_(axis, shuffle(part.size(axis), x.size(axis)), source);
    }
    return x;
  }

  Random random_;
  Tensors pool_;
  Tensors inputs_;
};

TEST_P(RandomGraphs, MatchTheReference) {
  // A graph has about eight kernels to compile, in each mode.
  const uint32_t graphs = is_software() ? 4 : is_gpu() ? 25 : 1000;
  const uint32_t first = GetParam().limits == gpu::VulkanLimits::Minimum ? 5000 : 0;
  for (uint32_t seed = first; seed < first + graphs && !HasFailure(); ++seed) {
    if (seed == first + graphs / 2 && device().info().kind == DeviceKind::Cpu) {
      Target target = device().backend().target();
      target.max_group_members = 8;  // The CPU forms no groups otherwise.
      retarget(target);
    }
    Random random(seed);
    const int64_t rows = random.between(1, 12);
    const int64_t columns = random.between(2, 40);
    check({.name = fmt::format("seed {}", seed),
           .inputs = {random.normal({rows, columns}), random.normal({columns, columns}),
                      random.normal({rows, columns})},
           .function = [=](In in) { return Builder(seed, in).build(14); },
           .decided_share = 0});  // By chance, a result may be the difference of two equal ones.
  }
}

}  // namespace
}  // namespace rondo::test
