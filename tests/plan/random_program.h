#pragma once

#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "rondo/error.h"
#include "rondo/ops.h"
#include "rondo/program.h"
#include "rondo/scan.h"

namespace rondo {

// A seeded run of views, maps, reductions, products and mutations over square i32 tensors. All its arithmetic
// is exact, so every way of planning it must give the same bits.
class RandomProgram {
 public:
  static constexpr int64_t kSide = 6;

  static std::vector<Tensor> make_state(const Device& device) {
    std::vector<Tensor> state;
    for (int32_t which = 0; which < 3; ++which) {
      std::vector<int32_t> values(kSide * kSide);
      for (int32_t i = 0; i < kSide * kSide; ++i) values[i] = (i * 7 + which * 13) % 37 - 11;
      state.push_back(tensor(values, {kSide, kSide}, device));
    }
    return state;
  }

  // Mutates `state`, and returns some of what it computed. Calls `after_step` between operations.
  static std::vector<Tensor> run(
      uint32_t seed, std::vector<Tensor> state, const std::function<void()>& after_step = [] {}) {
    RandomProgram program(seed, std::move(state));
    for (int64_t steps = 3 + program.below(20); steps > 0; --steps) {
      program.step();
      after_step();
    }
    return {program.pool_.back(), program.any(), program.any()};
  }

 private:
  RandomProgram(uint32_t seed, std::vector<Tensor> state) : random_(seed), pool_(std::move(state)) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  // Often a recent tensor, and sometimes through a view.
  Tensor any() {
    const int64_t count = std::ssize(pool_);
    Tensor x = pool_[below(2) == 0 ? count - 1 - below(2) : below(count)];
    const int64_t view = below(8);
    return view == 0 ? x.transpose(0, 1) : view == 1 ? x.flip(static_cast<int>(below(2))) : x;
  }

  void step() {
    const Tensor a = any();
    const Tensor b = any();
    const Tensor c = any();
    const int axis = static_cast<int>(below(2));
    const int64_t cut = 1 + below(kSide - 1);
    const auto small = [](const Tensor& x) { return (x % 5).to(DType::F32); };
    const auto add = [&](const Tensor& x) { pool_.push_back(x.to(DType::I32)); };
    switch (below(22)) {
      case 0:
        return add(a + b);
      case 1:
        return add(a * b - c);
      case 2:
        return add(where(a < b, c, a ^ b));
      case 3:
        return add(a - sum(b, axis, true));
      case 4:
        return add((a + amax(a * b, axis, true)) % 1000);
      case 5:
        return add(roll(a, cut, axis) + a);
      case 6:
        return add(cat({a.slice(axis, 0, cut), b.slice(axis, cut, kSide) + 1}, axis));
      case 7:
        return add(a.reshape({4, 9}).transpose(0, 1).reshape({kSide, kSide}).clone());
      case 8:
        return add(gather(a, axis, b % (kSide + 1)));
      case 9:
        return add(matmul(small(a), small(b)) + small(c));
      case 10: {
        const Tensor x = small(a);
        return add(linear(x, small(b)) * linear(x, small(c)));
      }
      case 11:
        return add(a.to(DType::I8) + b);
      case 12:
        a.add_(b);
        return;
      case 13:
        a.copy_(b);
        return;
      case 14:
        a.slice(axis, 0, cut).copy_(b.slice(axis, kSide - cut, kSide));
        return;
      case 15:
        a.select(axis, cut).add_(sum(b, 1));
        return;
      case 16:
        a.index_copy_(axis, b.select(0, cut).slice(0, 0, 1) % (kSide + 1), c.slice(axis, 0, 1));
        return;
      case 17:
        a.select(axis, cut).copy_(a.select(axis, cut) * 3 + sum(b, axis));
        return;
      case 18:
        return add(
            a + amax(b.reshape({3, 2, 3, 2}).transpose(1, 2).flatten(2), -1).reshape({9}).slice(0, 0, kSide));
      case 19:
        return add(cumsum(small(a) + 1, axis) * small(b));
      case 20: {
        const Tensor shared = a * 3 + 1;
        return add(shared - sum(shared * b, axis, true) +
                   matmul(small(shared), small(c)) * small(shared ^ c));
      }
      default:
        a.slice(axis, cut, kSide).mul_(3);
    }
  }

  std::mt19937 random_;
  std::vector<Tensor> pool_;
};

}  // namespace rondo
