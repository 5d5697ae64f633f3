#include "cpu/team.h"

#include "base/parallel.h"

namespace rondo::cpu {
namespace {

constexpr int64_t kMaxRangesPerThread = 16;
constexpr int64_t kLeastCycles = 4000;  // Less work is not worth handing to another thread.

}  // namespace

void Team::prepare(const Scratch& needed) {
  const auto grown = [](int64_t held, int64_t bytes) {
    return std::max(held, round_up(bytes + kMaxLanes * int64_t{sizeof(Word)}, 256));
  };
  const Scratch sizes = {grown(sizes_.shared, needed.shared), grown(sizes_.per_thread, needed.per_thread),
                         grown(sizes_.registers, needed.registers)};
  pool_.resize(thread_count());
  bounds_.reserve(kMaxRangesPerThread * size() + 1);
  const int64_t private_bytes = size() * (sizes.per_thread + sizes.registers);
  if (shared_.size() < sizes.shared) shared_ = Pages(sizes.shared);
  if (private_.size() < private_bytes) private_ = Pages(private_bytes);
  sizes_ = sizes;
}

// Long ranges read memory in order, and short ones at the end let the threads finish together.
void Team::divide(int64_t items, int64_t cycles) {
  const int64_t threads = size();
  const int64_t shortest = threads == 1 ? items
                                        : std::max(ceil_div(items, kMaxRangesPerThread * threads),
                                                   ceil_div(kLeastCycles, std::max<int64_t>(cycles, 1)));
  bounds_.assign(1, 0);
  for (int64_t left = items; left > 0;) {
    const int64_t length = std::max(left / (2 * threads), shortest);
    left = left - length < shortest / 2 ? 0 : left - length;
    bounds_.push_back(items - left);
  }
}

}  // namespace rondo::cpu
