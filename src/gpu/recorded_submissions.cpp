#include "gpu/recorded_submissions.h"

#include <algorithm>

#include "gpu/submissions.h"

namespace rondo::gpu {
namespace {

// Starting a recording costs as much as a few small dispatches, so a short plan is also recorded several
// times over, up to this length.
constexpr int64_t kUnrolledDispatches = 96;

}  // namespace

RecordedSubmissions::RecordedSubmissions(Driver& driver, std::span<const std::vector<Dispatch>> submissions,
                                         int64_t most_repeats, bool may_follow_itself)
    : driver_(&driver) {
  for (const std::vector<Dispatch>& dispatches : submissions)
    recordings_.push_back(driver.record(dispatches));
  if (submissions.size() != 1) return;
  most_repeats_ = std::clamp<int64_t>(most_repeats, 1, kMostRepeats);
  if (!may_follow_itself || submissions[0].empty()) return;
  unrolling_ = std::clamp<int64_t>(kUnrolledDispatches / std::ssize(submissions[0]), 1, most_repeats_);
  if (unrolling_ == 1) return;
  most_repeats_ -= most_repeats_ % unrolling_;
  one_run_ = submissions[0];
  one_run_[0].barrier = true;
}

void RecordedSubmissions::run(int64_t repeats) {
  if (recordings_.size() == 1) {
    for (; repeats > 0; repeats -= most_repeats_) submit_repeats(std::min(repeats, most_repeats_));
    return;
  }
  for (; repeats > 0; --repeats) {
    for (const auto& recording : recordings_) {
      const Recording* const one = recording.get();
      driver_->submit({&one, 1});
    }
  }
}

void RecordedSubmissions::submit_repeats(int64_t repeats) {
  const int64_t whole = unrolling_ > 1 ? repeats / unrolling_ : 0;
  if (whole > 0 && !unrolled_) {
    std::vector<Dispatch> all;
    for (int64_t i = 0; i < unrolling_; ++i) all.insert(all.end(), one_run_.begin(), one_run_.end());
    unrolled_ = driver_->record(all);
  }
  queued_.assign(whole, unrolled_.get());
  queued_.insert(queued_.end(), repeats - whole * unrolling_, recordings_[0].get());
  driver_->submit(queued_);
}

}  // namespace rondo::gpu
