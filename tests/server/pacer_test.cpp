#include "server/sphere/pacer.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace rondo::server {
namespace {

using namespace std::chrono_literals;
using Clock = Pacer::Clock;

// The session's loop, on a made-up clock.
struct PacedRun {
  PacedRun() { pacer.resume(now); }

  void run_for(Clock::duration span) {
    steps = longest_batch = 0;
    for (const Clock::time_point end = now + span; now < end;) {
      now += frame_cost;
      pacer.served(frame_cost);
      const int64_t due = pacer.steps_due(now, speed);
      if (due == 0) {
        now = pacer.next_due(*speed);
        continue;
      }
      now += due * step_cost;
      pacer.ran(due, due * step_cost, now);
      steps += due;
      longest_batch = std::max(longest_batch, due);
    }
  }

  Clock::duration step_cost = 20us;
  Clock::duration frame_cost = 200us;
  std::optional<double> speed;
  Clock::time_point now;
  Pacer pacer;
  int64_t steps = 0;
  int64_t longest_batch = 0;
};

TEST(Pacer, FlatOutLosesLittleToFramesAndStaysSmooth) {
  PacedRun run;
  run.run_for(2s);
  EXPECT_GT(run.steps * run.step_cost, 1900ms);
  EXPECT_LE(run.longest_batch * run.step_cost, 16ms);
  EXPECT_NEAR(run.pacer.rate(), 49000, 500);
}

TEST(Pacer, CostlyFramesComeLessOften) {
  PacedRun run;
  run.frame_cost = 20ms;
  run.run_for(10s);
  EXPECT_GT(run.steps * run.step_cost, 8500ms);
  EXPECT_LE(run.longest_batch * run.step_cost, 200ms);
}

TEST(Pacer, KeepsToALimit) {
  for (const double speed : {1.0, 7.0, 100.0, 20000.0}) {
    PacedRun run;
    run.speed = speed;
    run.run_for(10s);
    EXPECT_NEAR(run.steps, 10 * speed, 1 + 0.05 * speed) << speed;
  }
}

TEST(Pacer, DoesNotRaceAfterFallingBehind) {
  PacedRun run;
  run.speed = 1000;
  run.step_cost = 100ms;
  run.run_for(10s);
  EXPECT_EQ(run.longest_batch, 1);
  run.step_cost = 20us;
  run.run_for(1s);
  EXPECT_LE(run.steps, 1201);
}

TEST(Pacer, ANewModelsFirstStepRunsAlone) {
  PacedRun run;
  run.run_for(1s);
  run.pacer.forget_cost();
  EXPECT_EQ(run.pacer.steps_due(run.now, std::nullopt), 1);
}

}  // namespace
}  // namespace rondo::server
