#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/arithmetic.h"
#include "base/memory.h"
#include "cpu/routines.h"
#include "cpu/thread_pool.h"

namespace rondo::cpu {

// Bytes of working memory that a step needs. Each kind may be overrun by one vector.
struct Scratch {
  int64_t shared = 0;
  int64_t per_thread = 0;
  int64_t registers = 0;  // The interpreter's, for each thread.
};

// One thread's working memory.
struct Worker {
  float* scratch = nullptr;
  std::byte* registers = nullptr;
};

// The threads that run steps, and the working memory that all steps share.
class Team {
 public:
  // Follows thread_count(), and grows the working memory to `needed`.
  void prepare(const Scratch& needed = {});

  int size() const { return pool_.size(); }

  template <typename T>
  T* shared() const {
    return reinterpret_cast<T*>(shared_.data());
  }

  // Calls body(task, worker) for each task below `count`.
  template <typename Body>
  void run(int64_t count, const Body& body) {
    pool_.run(count, [&](int64_t task, int thread) { body(task, worker(thread)); });
  }

  // Calls body(first, count, worker) for ranges that cover `items`, each of which takes about `cycles`.
  template <typename Body>
  void run_ranges(int64_t items, int64_t cycles, const Body& body) {
    divide(items, cycles);
    run(std::ssize(bounds_) - 1, [bounds = bounds_.data(), &body](int64_t task, const Worker& worker) {
      body(bounds[task], bounds[task + 1] - bounds[task], worker);
    });
  }

 private:
  void divide(int64_t items, int64_t cycles);

  Worker worker(int thread) const {
    std::byte* start = private_.data() + thread * (sizes_.per_thread + sizes_.registers);
    return {reinterpret_cast<float*>(start), start + sizes_.per_thread};
  }

  ThreadPool pool_;
  std::vector<int64_t> bounds_;  // Of the current loop's ranges.
  Scratch sizes_;
  Pages shared_;
  Pages private_;
};

}  // namespace rondo::cpu
