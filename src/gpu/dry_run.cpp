#include "gpu/dry_run.h"

#include <algorithm>
#include <iterator>

namespace rondo::gpu {
namespace {

class NotingWorkspace final : public Workspace {
 public:
  explicit NotingWorkspace(DryRun& run) : run_(&run) {}

  uint64_t scratch(int64_t bytes) override {
    run_->scratch_bytes = std::max(run_->scratch_bytes, bytes);
    return DryRun::kScratch;
  }

  uint64_t counters(int64_t /*count*/) override { return DryRun::kCounters; }

  uint64_t constants(std::span<const uint32_t> words) override {
    run_->constants.emplace_back(words.begin(), words.end());
    return DryRun::kConstants;
  }

 private:
  DryRun* run_;
};

}  // namespace

DryRun dry_run(const Plan& plan, const Capabilities& capabilities, const Tuning& tuning) {
  std::vector<uint64_t> addresses(plan.buffers.size());
  for (BufferId id = 0; id < std::ssize(addresses); ++id) addresses[id] = DryRun::address_of(id);
  DryRun run;
  NotingWorkspace workspace(run);
  Context context = {plan, addresses, capabilities, tuning, workspace};
  for (const Step& step : plan.steps)
    std::ranges::move(generate(context, step), std::back_inserter(run.launches));
  return run;
}

}  // namespace rondo::gpu
