#pragma once

#include <memory>
#include <span>
#include <vector>

#include "gpu/driver.h"

namespace rondo::gpu {

// Runs a plan, live or saved, any number of times. The driver and the kernels must outlive it.
class RecordedSubmissions {
 public:
  // A plan of one submission is queued up to `most_repeats` times at once.
  RecordedSubmissions(Driver& driver, std::span<const std::vector<Dispatch>> submissions,
                      int64_t most_repeats, bool may_follow_itself);

  void run(int64_t repeats);

 private:
  void submit_repeats(int64_t repeats);

  Driver* driver_;
  std::vector<std::unique_ptr<Recording>> recordings_;

  // For a plan of one submission.
  int64_t most_repeats_ = 1;
  int64_t unrolling_ = 1;
  std::vector<Dispatch> one_run_;        // Kept only for unrolling.
  std::unique_ptr<Recording> unrolled_;  // Of `unrolling_` runs, once so many are asked for.
  std::vector<const Recording*> queued_;
};

}  // namespace rondo::gpu
