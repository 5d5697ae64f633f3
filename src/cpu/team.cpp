#include "cpu/team.h"

#include "base/parallel.h"

namespace rondo::cpu {

void Team::prepare(const Scratch& needed) {
  const auto grown = [](int64_t held, int64_t bytes) {
    return std::max(held, round_up(bytes + kMaxLanes * int64_t{sizeof(Word)}, 256));
  };
  const Scratch sizes = {grown(sizes_.shared, needed.shared), grown(sizes_.per_thread, needed.per_thread),
                         grown(sizes_.registers, needed.registers)};
  pool_.resize(thread_count());
  const int64_t private_bytes = size() * (sizes.per_thread + sizes.registers);
  if (shared_.size() < sizes.shared) shared_ = Pages(sizes.shared);
  if (private_.size() < private_bytes) private_ = Pages(private_bytes);
  sizes_ = sizes;
}

int64_t Team::range_length(int64_t items, int64_t cycles) const {
  constexpr int64_t kRangesPerThread = 4;
  constexpr int64_t kLeastCycles = 4000;
  if (size() == 1) return items;
  return std::max(ceil_div(items, kRangesPerThread * size()),
                  ceil_div(kLeastCycles, std::max<int64_t>(cycles, 1)));
}

}  // namespace rondo::cpu
