#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "gpu/generator/launch.h"

// How a plan's launches become the dispatches of its submissions, whether those are live or saved.
namespace rondo::gpu {

constexpr int64_t kGridWidth = 32768;  // As in kernels/target.slang.
constexpr int64_t kMostRepeats = 256;

// Whether the step's launch number `index` waits for the dispatches before it.
inline bool needs_barrier(const Step& step, const Launch& launch, size_t index) {
  return step.barrier || launch.uses_workspace || index > 0;
}

// Makes a dispatch run its launch's workgroups from the fraction part / parts up to the next.
template <typename AnyDispatch>
void take_share(AnyDispatch& dispatch, int64_t workgroups, int part = 0, int parts = 1) {
  const int64_t first = workgroups * part / parts;
  const int64_t count = workgroups * (part + 1) / parts - first;
  dispatch.arguments[0] = first;
  dispatch.arguments[1] = first + count;
  dispatch.workgroups = {static_cast<uint32_t>(std::min(count, kGridWidth)),
                         static_cast<uint32_t>(ceil_div(count, kGridWidth)), 1};
}

// Narrows the whole dispatches of a submission's steps to its part. A step's first dispatch does nearly all
// of its work, so only that one is shared out. Any others follow its last part.
template <typename AnyDispatch>
std::vector<AnyDispatch> part_of(const Submission& submission, std::vector<AnyDispatch> dispatches) {
  if (submission.parts == 1) return dispatches;
  if (submission.part + 1 < submission.parts) dispatches.resize(1);
  take_share(dispatches[0], dispatches[0].arguments[1], submission.part, submission.parts);
  return dispatches;
}

// The runs of a plan that may be submitted together.
inline int64_t most_repeats(std::span<const Submission> submissions, double max_submission_seconds) {
  if (submissions.size() != 1) return 1;
  const double fitting = max_submission_seconds / submissions[0].seconds;
  return static_cast<int64_t>(std::clamp<double>(fitting, 1, kMostRepeats));
}

}  // namespace rondo::gpu
