#include "server/sphere/session.h"

#include <utility>

#include "server/http/message.h"

namespace rondo::server {
namespace {

constexpr auto kLongestWatch = std::chrono::seconds(10);
// Longer than a slow browser takes between two frames.
constexpr auto kWatchLingers = std::chrono::seconds(1);

Moment moment_of(const LiveRun& run) { return {run.revision(), run.simulation().step()}; }

}  // namespace

Session::Session(sphere::Simulation simulation)
    : run_(std::move(simulation)), moment_(moment_of(run_)), thread_([this] { work(); }) {}

Session::~Session() {
  close();
  thread_.join();
}

void Session::perform(const Task& task) {
  std::unique_lock lock(mutex_);
  if (closed_) throw HttpError(503, "the server is stopping");
  std::future<void> done =
      tasks_.emplace_back([&] { task(run_, run_.paused() ? 0 : pacer_.rate()); }).get_future();
  work_waits_.notify_one();
  lock.unlock();
  done.get();
}

bool Session::watch(Moment seen) {
  std::unique_lock lock(mutex_);
  ++watchers_;
  work_waits_.notify_one();
  const bool moved = run_moved_.wait_for(lock, kLongestWatch, [&] { return closed_ || moment_ != seen; });
  --watchers_;
  watched_until_ = Clock::now() + kWatchLingers;
  return moved;
}

void Session::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  work_waits_.notify_one();
  run_moved_.notify_all();
}

void Session::work() {
  std::unique_lock lock(mutex_);
  const auto is_wanted = [&] { return !run_.paused() && (watchers_ > 0 || Clock::now() < watched_until_); };
  // Runs the function without the lock, and times it.
  const auto unlocked = [&](const auto& function) {
    lock.unlock();
    const Clock::time_point start = Clock::now();
    function();
    const Clock::duration taken = Clock::now() - start;
    lock.lock();
    if (std::exchange(moment_, moment_of(run_)) != moment_of(run_)) run_moved_.notify_all();
    return taken;
  };

  while (!closed_ || !tasks_.empty()) {
    if (std::vector tasks = std::exchange(tasks_, {}); !tasks.empty()) {
      const int64_t surface = run_.surface_revision();
      pacer_.served(unlocked([&] {
        for (auto& task : tasks) task();
      }));
      if (run_.surface_revision() != surface) pacer_.forget_cost();
    }
    if (closed_) continue;
    if (!is_wanted()) {
      work_waits_.wait(lock, [&] { return closed_ || !tasks_.empty() || is_wanted(); });
      pacer_.resume(Clock::now());
    } else if (const int64_t steps = pacer_.steps_due(Clock::now(), run_.speed()); steps > 0) {
      const Clock::duration taken = unlocked([&] { run_.advance(steps); });
      pacer_.ran(steps, taken, Clock::now());
    } else if (tasks_.empty()) {
      work_waits_.wait_until(lock, pacer_.next_due(*run_.speed()));
    }
  }
}

}  // namespace rondo::server
