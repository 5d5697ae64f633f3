#include "saved/dispatches.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "gpu/generator/launch.h"
#include "gpu/submissions.h"
#include "graph/calls/fft.h"
#include "graph/calls/nearest.h"
#include "graph/calls/sphere.h"

namespace rondo::saved {
namespace {

constexpr int64_t kSharedHeapBytes = 128 * kMiB;

using Words = std::vector<uint32_t>;

// A few operations are composed to suit the device that they are traced on.
void check_call(const graph::Node& node, const Target& target) {
  using Family = graph::Call::Family;
  const graph::Call& call = *node.call;
  const int64_t length = call.family == Family::Fft     ? static_cast<const graph::Fft&>(call).length
                         : call.family == Family::Rings ? static_cast<const graph::Rings&>(call).nphi
                                                        : 0;
  if (length > target.max_fft_length) {
    fail(
        "it has a Fourier transform of {} points in one pass, and the target takes {}; trace it on such a "
        "device",
        length, target.max_fft_length);
  }
  const bool too_many =
      call.family == Family::Nearest && static_cast<const graph::Nearest&>(call).k > graph::kMostNearestOnGpu;
  const bool needs_matrices = call.family == Family::NearestBounds && node.inputs[0]->type == DType::F16 &&
                              target.half_matmul_rounding != Rounding::F16;
  if (too_many || needs_matrices)
    fail("its search was arranged for the device that traced it; trace it on one like the target");
}

planner::Planned plan_for(std::span<const planner::Output> outputs, const Target& target) {
  std::vector<graph::NodePtr> roots;
  for (const planner::Output& output : outputs) roots.push_back(output.node);
  for (const graph::Node* node : graph::topological_order(roots)) {
    if (node->kind == graph::Kind::Call) check_call(*node, target);
  }
  return planner::make_plan(outputs, target, true);
}

// Puts buffers one after another in heaps. The high word of an address is `first_id` plus its heap's number.
class HeapLayout final : public gpu::Workspace {
 public:
  HeapLayout(std::vector<BufferEntry> shared, int64_t most_bytes, uint32_t first_id)
      : buffers(std::move(shared)), most_bytes_(most_bytes), first_id_(first_id) {
    for (BufferEntry& buffer : buffers) place(buffer);
  }

  uint64_t address_of(const BufferEntry& buffer) const {
    return buffer.bytes == 0 ? 0 : (uint64_t{first_id_} + buffer.heap) << 32 | buffer.offset;
  }

  // Memory that may start with anything.
  uint64_t reserve(int64_t bytes) {
    BufferEntry space = {.bytes = bytes};
    place(space);
    return address_of(space);
  }

  uint64_t scratch(int64_t bytes) override {
    if (bytes > scratch_.bytes) scratch_ = {reserve(bytes), bytes};
    return scratch_.address;
  }

  uint64_t counters(int64_t count) override {
    if (count * 4 > counters_.bytes) counters_ = {add_buffer(count * 4), count * 4};
    return counters_.address;
  }

  uint64_t constants(std::span<const uint32_t> words) override {
    tables[buffers.size()].assign(words.begin(), words.end());
    return add_buffer(std::ssize(words) * 4);
  }

  std::vector<int64_t> heaps;
  std::vector<BufferEntry> buffers;
  std::map<size_t, Words> tables;  // What `constants` was given, by buffer.

 private:
  void place(BufferEntry& buffer) {
    if (buffer.bytes > most_bytes_)
      fail("it needs a buffer of {} bytes, and the target's largest has {}", buffer.bytes, most_bytes_);
    const int64_t size = round_up(std::max<int64_t>(buffer.bytes, 1), kPlaceAlignment);
    const int64_t limit = std::min(kSharedHeapBytes, most_bytes_);
    const auto has_room = [&](int64_t used) { return used + size <= limit; };
    buffer.heap = std::ranges::find_if(heaps, has_room) - heaps.begin();
    if (buffer.heap == heaps.size()) heaps.push_back(0);
    buffer.offset = std::exchange(heaps[buffer.heap], heaps[buffer.heap] + size);
  }

  uint64_t add_buffer(int64_t bytes) {
    place(buffers.emplace_back(BufferEntry{.bytes = bytes}));
    return address_of(buffers.back());
  }

  int64_t most_bytes_;
  uint32_t first_id_;
  gpu::Range scratch_, counters_;
};

struct GeneratedPlan {
  std::vector<std::vector<gpu::Launch>> steps;
  bool may_follow_itself = false;
};

// The launches of all the plans, which share their scratch memory.
struct Generated {
  Generated(std::span<const planner::Planned> programs, const GpuTarget& target, const BufferTable& table,
            std::vector<BufferEntry> buffers, uint32_t first_id)
      : layout(std::move(buffers), target.capabilities.max_buffer_bytes, first_id) {
    const std::vector<uint64_t> arenas = reserve_arenas(programs);
    for (const auto& [plan, memories] : programs) {
      std::vector<uint64_t> addresses;
      for (size_t i = 0; i < plan.buffers.size(); ++i) {
        const PlanBuffer& buffer = plan.buffers[i];
        addresses.push_back(buffer.arena != kNone
                                ? arenas[buffer.arena] + buffer.arena_offset
                                : layout.address_of(layout.buffers[table.number_of(*memories[i])]));
      }
      gpu::Context context = {plan, addresses, target.capabilities, target.tuning, layout};
      GeneratedPlan& generated = plans.emplace_back();
      for (const Step& step : plan.steps) generated.steps.push_back(gpu::generate(context, step));
      generated.may_follow_itself = context.may_follow_itself();
    }
  }

  std::vector<uint64_t> reserve_arenas(std::span<const planner::Planned> programs) {
    std::vector<int64_t> sizes;
    for (const planner::Planned& planned : programs) {
      const std::vector<int64_t>& own = planned.plan.arena_bytes;
      sizes.resize(std::max(sizes.size(), own.size()));
      for (size_t i = 0; i < own.size(); ++i) sizes[i] = std::max(sizes[i], own[i]);
    }
    std::vector<uint64_t> addresses(sizes.size());
    std::ranges::transform(sizes, addresses.begin(), [&](int64_t bytes) { return layout.reserve(bytes); });
    return addresses;
  }

  HeapLayout layout;
  std::vector<GeneratedPlan> plans;
};

// Everything is generated twice, with other numbers for the heaps. The words that differ are the high halves
// of addresses, so no argument is mistaken for one.
class DispatchWriter {
 public:
  DispatchWriter(std::span<const planner::Planned> programs, const GpuTarget& target, BufferTable& table)
      : programs_(programs),
        target_(&target),
        first_(programs, target, table, table.entries(BufferTable::Layout::Gpu), 1),
        twin_(programs, target, table, table.entries(BufferTable::Layout::Gpu), 2) {}

  TargetEntry write(ContainerWriter& container) {
    entry_.language = language_name(target_->capabilities.language);
    entry_.heaps = first_.layout.heaps;
    entry_.buffers = first_.layout.buffers;
    for (const auto& [buffer, words] : first_.layout.tables) {
      const std::span bytes = std::as_bytes(std::span(words));
      entry_.buffers[buffer].data = store(container, {bytes.begin(), bytes.end()});
    }
    for (size_t i = 0; i < programs_.size(); ++i) entry_.plans.push_back(plan_entry(i));

    gpu::Compiler compiler(target_->capabilities.language, gpu::library_defines(target_->capabilities));
    std::vector<std::vector<std::byte>> code = compiler.compile(sources_);
    for (size_t i = 0; i < code.size(); ++i) entry_.kernels[i].code = store(container, std::move(code[i]));
    entry_.needs = needs_of(entry_, target_->capabilities);
    return std::move(entry_);
  }

 private:
  static Range store(ContainerWriter& container, std::vector<std::byte> bytes) {
    const int64_t size = std::ssize(bytes);
    return container.add(size, [bytes = std::move(bytes)] { return bytes; });
  }

  // The buffer with the arguments that did not fit, whose address the last two then give.
  std::optional<size_t> table_of(const Words& arguments, const Words& twin) const {
    if (arguments.back() == twin.back()) return std::nullopt;
    const uint64_t address = uint64_t{arguments.back()} << 32 | arguments[arguments.size() - 2];
    for (const auto& [buffer, words] : first_.layout.tables) {
      if (first_.layout.address_of(first_.layout.buffers[buffer]) == address) return buffer;
    }
    return std::nullopt;
  }

  // An address's halves are neighbours among all the arguments, so the table may have only one of them.
  void find_addresses(DispatchEntry& dispatch, Words twin) {
    Words words = dispatch.arguments;
    const size_t direct = words.size() - 2;
    const std::optional<size_t> table = table_of(words, twin);
    if (table) {
      const auto insert = [](Words& all, const Words& more) {
        all.insert(all.end() - 2, more.begin(), more.end());
      };
      insert(words, first_.layout.tables.at(*table));
      insert(twin, twin_.layout.tables.at(*table));
    }
    const size_t spilled = words.size() - dispatch.arguments.size();
    std::vector<Relocation> in_table;
    for (size_t high = 1; high < words.size(); ++high) {
      if (words[high] == twin[high]) continue;
      for (const size_t half : {0, 1}) {
        const size_t at = high - 1 + half;
        const bool is_spilled = at >= direct && at < direct + spilled;
        const size_t word = at < direct ? at : at - (is_spilled ? direct : spilled);
        (is_spilled ? in_table : dispatch.addresses)
            .push_back({word, words[high] - 1, words[high - 1], half});
      }
    }
    if (table) entry_.buffers[*table].addresses = in_table;
  }

  size_t kernel_of(const gpu::Launch& launch) {
    const gpu::KernelShape& shape = launch.shape;
    if (shape.bindings > target_->capabilities.max_bindings) {
      fail("its kernel {} reaches {} heaps, and the target can bind {}", launch.source.name, shape.bindings,
           target_->capabilities.max_bindings);
    }
    const auto [found, is_new] = kernels_.emplace(
        std::tuple(launch.source.text, shape.resident, shape.dynamic_shared_bytes, shape.bindings),
        sources_.size());
    if (is_new) {
      sources_.push_back(launch.source);
      entry_.kernels.push_back({.name = launch.source.name,
                                .threads = shape.threads,
                                .bindings = shape.bindings,
                                .resident = shape.resident,
                                .shared_bytes = shape.dynamic_shared_bytes});
    }
    return found->second;
  }

  DispatchEntry dispatch_entry(const gpu::Launch& launch, const gpu::Launch& twin, bool barrier) {
    DispatchEntry dispatch = {.kernel = kernel_of(launch), .barrier = barrier, .arguments = launch.arguments};
    if (target_->capabilities.has_pointers()) find_addresses(dispatch, twin.arguments);
    for (const auto& [address, bytes] : launch.bindings)
      dispatch.bindings.push_back({gpu::heap_of(address) - 1, static_cast<uint32_t>(address), bytes});
    gpu::take_share(dispatch, launch.workgroups);
    return dispatch;
  }

  std::vector<DispatchEntry> submission_entry(size_t program, const Submission& submission) {
    std::vector<DispatchEntry> dispatches;
    for (int step = submission.first_step; step < submission.end_step; ++step) {
      const std::vector<gpu::Launch>& launches = first_.plans[program].steps[step];
      for (size_t i = 0; i < launches.size(); ++i) {
        const bool barrier = gpu::needs_barrier(programs_[program].plan.steps[step], launches[i], i);
        dispatches.push_back(dispatch_entry(launches[i], twin_.plans[program].steps[step][i], barrier));
      }
    }
    return gpu::part_of(submission, std::move(dispatches));
  }

  PlanEntry plan_entry(size_t program) {
    const std::vector<Submission>& submissions = programs_[program].plan.submissions;
    PlanEntry plan = {.serial = !first_.plans[program].may_follow_itself};
    for (const Submission& submission : submissions)
      plan.submissions.push_back(submission_entry(program, submission));
    plan.repeats = gpu::most_repeats(submissions, target_->planning.max_submission_seconds);
    return plan;
  }

  std::span<const planner::Planned> programs_;
  const GpuTarget* target_;
  Generated first_, twin_;
  TargetEntry entry_;
  std::vector<gpu::KernelSource> sources_;
  std::map<std::tuple<std::string, int, int, int>, size_t> kernels_;
};

}  // namespace

TargetEntry write_dispatches(std::span<const std::vector<planner::Output>> programs, const GpuTarget& target,
                             BufferTable& buffers, ContainerWriter& container) {
  std::vector<planner::Planned> planned;
  for (const std::vector<planner::Output>& outputs : programs)
    planned.push_back(plan_for(outputs, target.planning));
  return DispatchWriter(planned, target, buffers).write(container);
}

}  // namespace rondo::saved
