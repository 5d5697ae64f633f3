#include "server/sphere/pacer.h"

#include <algorithm>

namespace rondo::server {
namespace {

using Seconds = std::chrono::duration<double>;

// A batch takes this many times as long as the work between batches, within these bounds.
constexpr double kBatchToService = 8;
constexpr double kShortestBatchSeconds = 0.008;
constexpr double kLongestBatchSeconds = 0.2;

constexpr double kRateSeconds = 0.5;

}  // namespace

void Pacer::resume(Clock::time_point now) {
  owed_at_ = counted_since_ = now;
  owed_ = 0;
  counted_ = 0;
  served_ = {};
}

int64_t Pacer::steps_due(Clock::time_point now, std::optional<double> speed) {
  // A device that has fallen behind does not race to catch up.
  owed_ = speed
              ? std::min(owed_ + *speed * Seconds(now - owed_at_).count(), 1 + *speed * kLongestBatchSeconds)
              : 0;
  owed_at_ = now;
  if (!speed) return batch_;
  const auto steps = static_cast<int64_t>(std::min(owed_, static_cast<double>(batch_)));
  owed_ -= static_cast<double>(steps);
  return steps;
}

Pacer::Clock::time_point Pacer::next_due(double speed) const {
  return owed_at_ +
         std::chrono::ceil<Clock::duration>(Seconds(std::max((1 - owed_) / speed, kShortestBatchSeconds)));
}

void Pacer::ran(int64_t steps, Clock::duration taken, Clock::time_point now) {
  const double wanted =
      std::clamp(kBatchToService * Seconds(served_).count(), kShortestBatchSeconds, kLongestBatchSeconds);
  const double fitting = static_cast<double>(steps) * wanted / Seconds(taken).count();
  batch_ = static_cast<int64_t>(std::clamp(fitting, 1.0, 4.0 * static_cast<double>(steps)));
  served_ = {};

  counted_ += steps;
  if (const double seconds = Seconds(now - counted_since_).count(); seconds >= kRateSeconds) {
    rate_ = static_cast<double>(counted_) / seconds;
    counted_ = 0;
    counted_since_ = now;
  }
}

}  // namespace rondo::server
