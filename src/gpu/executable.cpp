#include "gpu/executable.h"

#include <cstring>
#include <span>

#include "gpu/recorded_submissions.h"
#include "gpu/submissions.h"

namespace rondo::gpu {
namespace {

class DeviceWorkspace final : public Workspace {
 public:
  DeviceWorkspace(Driver& driver, Allocator& allocator) : driver_(&driver), allocator_(&allocator) {}

  uint64_t scratch(int64_t bytes) override {
    if (bytes > scratch_.bytes) scratch_ = {keep(bytes).address(), bytes};
    return scratch_.address;
  }

  uint64_t counters(int64_t count) override {
    if (count * 4 > counters_.bytes) counters_ = {constants(std::vector<uint32_t>(count)), count * 4};
    return counters_.address;
  }

  uint64_t constants(std::span<const uint32_t> words) override {
    const std::span bytes = std::as_bytes(words);
    const DeviceBuffer& buffer = keep(std::ssize(bytes));
    driver_->upload(buffer.heap(), buffer.offset(), std::ssize(bytes), 1,
                    [&](int64_t offset, std::span<std::byte> staging) {
                      std::memcpy(staging.data(), bytes.data() + offset, staging.size());
                    });
    return buffer.address();
  }

  uint64_t staging(int64_t bytes) override {
    if (bytes > staging_.bytes) staging_ = {keep(bytes).address(), bytes};
    return staging_.address;
  }

 private:
  const DeviceBuffer& keep(int64_t bytes) { return *buffers_.emplace_back(allocator_->allocate(bytes)); }

  Driver* driver_;
  Allocator* allocator_;
  std::vector<std::shared_ptr<DeviceBuffer>> buffers_;
  Range scratch_;
  Range counters_;
  Range staging_;
};

class RecordedPlan final : public Executable {
 public:
  RecordedPlan(const Resources& resources, const Plan& plan, std::vector<Binding> bindings)
      : driver_(&resources.driver),
        cache_(&resources.kernels),
        submissions_(plan.submissions),
        most_repeats_(most_repeats(plan.submissions, resources.target.max_submission_seconds)),
        bindings_(std::move(bindings)),
        workspace_(resources.driver, resources.allocator) {
    generate_dispatches(resources, plan);
    cache_->expect(launches_);
  }

  void finish() override {
    if (recorded_) return;
    kernels_ = cache_->load(launches_);
    for (size_t i = 0; i < dispatches_.size(); ++i) dispatches_[i].kernel = kernels_[i].get();
    std::vector<std::vector<Dispatch>> submissions;
    submissions.reserve(submissions_.size());
    for (const Submission& submission : submissions_) submissions.push_back(dispatches_of(submission));
    recorded_ =
        std::make_unique<RecordedSubmissions>(*driver_, submissions, most_repeats_, may_follow_itself_);
    launches_ = std::vector<Launch>();
  }

  void run(int64_t repeats) override {
    finish();
    recorded_->run(repeats);
  }

  std::vector<double> profile() override {
    finish();
    const std::vector<double> seconds = driver_->time(dispatches_);
    std::vector<double> steps(first_dispatch_.size() - 1);
    for (size_t step = 0; step < steps.size(); ++step) {
      for (size_t i = first_dispatch_[step]; i < first_dispatch_[step + 1]; ++i) steps[step] += seconds[i];
    }
    return steps;
  }

  int64_t dispatches() const override { return std::ssize(dispatches_); }

 private:
  void generate_dispatches(const Resources& resources, const Plan& plan) {
    std::vector<uint64_t> addresses;
    addresses.reserve(bindings_.size());
    for (const Binding& binding : bindings_) {
      addresses.push_back(binding.buffer ? on_device(*binding.buffer).address() + binding.offset : 0);
    }
    Context context = {plan, addresses, driver_->capabilities(), resources.tuning, workspace_};

    for (const Step& step : plan.steps) {
      first_dispatch_.push_back(launches_.size());
      for (Launch& launch : generate(context, step)) {
        const bool barrier = needs_barrier(step, launch, launches_.size() - first_dispatch_.back());
        dispatches_.push_back(
            {.arguments = launch.arguments, .barrier = barrier, .bindings = launch.bindings});
        take_share(dispatches_.back(), launch.workgroups);
        launches_.push_back(std::move(launch));
      }
    }
    first_dispatch_.push_back(launches_.size());
    may_follow_itself_ = context.may_follow_itself();
  }

  std::vector<Dispatch> dispatches_of(const Submission& submission) const {
    const auto first = dispatches_.begin() + static_cast<ptrdiff_t>(first_dispatch_[submission.first_step]);
    const auto end = dispatches_.begin() + static_cast<ptrdiff_t>(first_dispatch_[submission.end_step]);
    return part_of(submission, std::vector(first, end));
  }

  Driver* driver_;
  KernelCache* cache_;
  std::vector<Submission> submissions_;
  int64_t most_repeats_;
  bool may_follow_itself_ = false;
  std::vector<Binding> bindings_;
  DeviceWorkspace workspace_;
  std::vector<Launch> launches_;  // Until it is finished.
  std::vector<std::shared_ptr<const Kernel>> kernels_;
  std::vector<Dispatch> dispatches_;
  std::vector<size_t> first_dispatch_;             // For each step, and one more for the end.
  std::unique_ptr<RecordedSubmissions> recorded_;  // Once it is finished.
};

}  // namespace

std::unique_ptr<Executable> record_plan(const Resources& resources, const Plan& plan,
                                        std::vector<Binding> bindings) {
  return std::make_unique<RecordedPlan>(resources, plan, std::move(bindings));
}

}  // namespace rondo::gpu
