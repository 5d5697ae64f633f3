#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace rondo::server {

// Sizes batches of steps: short enough for smooth frames, long enough that the frames cost little, and within
// a limit on the steps a second. It reads no clock itself.
class Pacer {
 public:
  using Clock = std::chrono::steady_clock;

  // After a rest, whose steps are not made up for.
  void resume(Clock::time_point now);
  // The next step may cost far more than the last, so it runs alone.
  void forget_cost() { batch_ = 1; }
  // Other work, such as reading a frame, took this long.
  void served(Clock::duration taken) { served_ += taken; }

  // The steps to run now. None only under a limit, and then until `next_due`.
  int64_t steps_due(Clock::time_point now, std::optional<double> speed);
  Clock::time_point next_due(double speed) const;
  void ran(int64_t steps, Clock::duration taken, Clock::time_point now);

  // Steps a second of wall time, lately. 0 until that is known.
  double rate() const { return rate_; }

 private:
  int64_t batch_ = 1;
  Clock::duration served_{};
  // The steps that a limit allowed at the last call of `steps_due`, and that have not run.
  double owed_ = 0;
  Clock::time_point owed_at_;
  int64_t counted_ = 0;
  Clock::time_point counted_since_;
  double rate_ = 0;
};

}  // namespace rondo::server
