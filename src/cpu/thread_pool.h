#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace rondo::cpu {

// Runs loops that last microseconds. Threads claim tasks one at a time, and the caller waits only for tasks
// that were claimed, so a worker that the system has not scheduled delays nobody.
class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { resize(1); }

  // The caller counts as thread 0. Workers start with the first loop that needs them.
  void resize(int threads);
  int size() const { return size_; }

  // Calls body(task, thread) for each task below `count`, which is less than 2^31. It must not throw.
  template <typename Body>
  void run(int64_t count, const Body& body) {
    if (count > 1 && size_ > 1) {
      share(count, &body, [](const void* erased, int64_t task, int thread) {
        (*static_cast<const Body*>(erased))(task, thread);
      });
    } else {
      for (int64_t task = 0; task < count; ++task) body(task, 0);
    }
  }

 private:
  using Call = void (*)(const void* body, int64_t task, int thread);
  static constexpr size_t kApart = 128;  // Processors fetch cache lines in pairs.

  void start();
  void share(int64_t count, const void* body, Call call);
  void claim_tasks(int thread);
  void serve(int thread);
  bool has_tasks() const;
  void wake();

  int size_ = 1;
  std::vector<std::thread> workers_;

  // The loop's length, above the 32 bits of its next task. Whoever draws a task from it may read the body.
  alignas(kApart) std::atomic<uint64_t> ticket_ = 0;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  alignas(kApart) std::atomic<int64_t> finished_ = 0;
  alignas(kApart) std::atomic<int> sleepers_ = 0;
  std::atomic<int> alarm_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace rondo::cpu
