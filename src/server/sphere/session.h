#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "server/sphere/live_run.h"
#include "server/sphere/pacer.h"

namespace rondo::server {

// Tells frames apart.
struct Moment {
  bool operator==(const Moment&) const = default;

  int64_t revision = 0;
  int64_t step = 0;
};

// Steps a run on a thread of its own while somebody watches. Only that thread touches the device, so other
// threads hand it tasks, which it does between batches of steps.
class Session {
 public:
  using Task = std::function<void(LiveRun& run, double steps_per_second)>;

  explicit Session(sphere::Simulation simulation);
  ~Session();

  // Waits for the task, and throws what it throws.
  void perform(const Task& task);
  // Waits until the run has left this moment. False if it has not after some seconds. The run steps only
  // during these calls, and briefly after them.
  bool watch(Moment seen);
  // Ends the thread, and lets go of all who wait. Later tasks throw HttpError.
  void close();

 private:
  using Clock = Pacer::Clock;

  void work();

  LiveRun run_;
  Pacer pacer_;

  std::mutex mutex_;  // For all below.
  std::condition_variable work_waits_;
  std::condition_variable run_moved_;
  std::vector<std::packaged_task<void()>> tasks_;
  Moment moment_;
  int watchers_ = 0;
  Clock::time_point watched_until_;
  bool closed_ = false;
  std::thread thread_;
};

}  // namespace rondo::server
