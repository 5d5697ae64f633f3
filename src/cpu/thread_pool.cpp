#include "cpu/thread_pool.h"

#include <chrono>
#include <system_error>

namespace rondo::cpu {
namespace {

// Spinning catches the next step of a plan, yielding the next run of it.
constexpr int kSpins = 512;
constexpr std::chrono::microseconds kYieldTime(1000);

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  __asm__ __volatile__("yield");
#endif
}

// Returns false if it tired of waiting.
template <typename Condition>
bool wait_briefly(const Condition& ready) {
  for (int spin = 0; spin < kSpins; ++spin) {
    if (ready()) return true;
    relax();
  }
  const auto deadline = std::chrono::steady_clock::now() + kYieldTime;
  while (!ready()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

uint32_t task_of(uint64_t ticket) { return static_cast<uint32_t>(ticket); }
bool is_valid(uint64_t ticket) { return task_of(ticket) < ticket >> 32; }

}  // namespace

void ThreadPool::resize(int threads) {
  if (threads == size_) return;
  stopping_ = true;
  wake();
  for (std::thread& worker : workers_) worker.join();
  workers_.clear();
  stopping_ = false;
  size_ = threads;
}

void ThreadPool::start() {
  try {
    for (int thread = 1; thread < size_; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error&) {  // At the process's limit of threads, those that started do the work.
    size_ = static_cast<int>(workers_.size()) + 1;
  }
}

void ThreadPool::share(int64_t count, const void* body, Call call) {
  if (workers_.empty()) start();
  body_ = body;
  call_ = call;
  finished_.store(0, std::memory_order_relaxed);
  ticket_ = static_cast<uint64_t>(count) << 32;
  if (sleepers_ > 0) wake();
  claim_tasks(0);
  while (!wait_briefly([&] { return finished_.load(std::memory_order_acquire) == count; })) {
    std::this_thread::sleep_for(kYieldTime / 10);
  }
}

void ThreadPool::claim_tasks(int thread) {
  int64_t finished = 0;
  for (uint64_t ticket = ticket_++; is_valid(ticket); ticket = ticket_++, ++finished) {
    call_(body_, task_of(ticket), thread);
  }
  if (finished > 0) finished_.fetch_add(finished, std::memory_order_release);
}

bool ThreadPool::has_tasks() const { return is_valid(ticket_); }

void ThreadPool::serve(int thread) {
  const auto wanted = [&] { return has_tasks() || stopping_; };
  while (!stopping_) {
    if (wait_briefly(wanted)) {
      claim_tasks(thread);
      continue;
    }
    const int alarm = alarm_;
    ++sleepers_;
    if (!wanted()) alarm_.wait(alarm);
    --sleepers_;
  }
}

void ThreadPool::wake() {
  ++alarm_;
  alarm_.notify_all();
}

}  // namespace rondo::cpu
