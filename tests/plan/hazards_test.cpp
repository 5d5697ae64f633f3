// Checks plans against the rules of plan/expr.h and plan/plan.h, element by element. No validation layer sees
// a missing barrier between kernels that use pointers.
#include <gtest/gtest.h>

#include <map>
#include <set>

#include "graph/offsets.h"
#include "plan/paper_device.h"
#include "plan/random_program.h"
#include "plan/reductions.h"

namespace rondo {
namespace {

// An arena and a byte of it, or a storage buffer (counted down from -1) and a byte of that.
using Address = std::pair<int, int64_t>;

struct Event {
  bool writes = false;
  const Expr* expr = nullptr;  // With `position`, unless any part of the step may do it.
  int64_t position = 0;
  bool per_row = false;  // `position` is then a row.
};

using Events = std::map<Address, std::vector<Event>>;

class Footprint {
 public:
  Footprint(const Plan& plan, const Step& step) : plan_(plan) {
    if (const auto* map = std::get_if<MapStep>(&step.work)) add(map->expr);
    if (const auto* row = std::get_if<RowStep>(&step.work)) add(row->expr);
    if (const auto* group = std::get_if<GroupStep>(&step.work)) {
      for (const Expr& member : group->members) add(member);
    }
    if (const auto* call = std::get_if<CallStep>(&step.work)) {
      for (const auto* operands : {&call->inputs, &call->results}) {
        for (const CallStep::Operand& operand : *operands)
          operand.expr ? add(*operand.expr)
                       : add({operand.buffer, operand.view}, {operands == &call->results});
      }
    }
    if (const auto* product = std::get_if<ProductStep>(&step.work)) {
      add(product->before);
      for (const Segment& segment : product->segments) {
        add(segment.after);
        for (const Matrix& matrix : segment.matrices) add({matrix.buffer, matrix.view}, {});
      }
    }
  }

  Events events;
  std::set<BufferId> buffers;

 private:
  void add(const Expr& expr) {
    for (const Access& load : expr.loads) {
      EXPECT_EQ(numel(load.view.shape), expr.rows * expr.columns);
      if (load.buffer != kNone) add(load, {false, &expr});
    }
    for (const Store& store : expr.stores) {
      EXPECT_EQ(numel(store.access.view.shape), expr.rows * (store.per_row ? 1 : expr.columns));
      add(store.access, {true, &expr, 0, store.per_row});
    }
  }

  void add(const Access& access, Event event) {
    const PlanBuffer& buffer = plan_.buffers[access.buffer];
    buffers.insert(access.buffer);
    const int64_t width = buffer.type == DType::I64 ? 4 : block_bytes(buffer.type);
    const int space = buffer.arena == kNone ? -1 - access.buffer : buffer.arena;
    for (const int64_t offset : offsets_of(access.view)) {
      for (int64_t index = 0; index < (access.index == kNone ? 1 : access.index_limit); ++index) {
        const int64_t element = offset + index * access.index_stride;
        ASSERT_TRUE(element >= 0 && element < numel(buffer.shape));
        events[{space, buffer.arena_offset + element * width}].push_back(event);
      }
      ++event.position;
    }
  }

  const Plan& plan_;
};

bool any_writes(const std::vector<Event>& events) { return std::ranges::any_of(events, &Event::writes); }

bool conflict(const Events& earlier, const Events& later) {
  return std::ranges::any_of(later, [&](const auto& entry) {
    const auto other = earlier.find(entry.first);
    return other != earlier.end() && (any_writes(entry.second) || any_writes(other->second));
  });
}

void expect_no_race_within(const Events& events) {
  for (const auto& [address, here] : events) {
    if (here.size() == 1 || !any_writes(here)) continue;
    const Event& write = *std::ranges::find_if(here, &Event::writes);
    ASSERT_NE(write.expr, nullptr);
    ASSERT_TRUE(!write.per_row || planner::replaces_rows_safely(*write.expr));
    for (const Event& event : here) {
      const int64_t columns = write.per_row && !event.per_row ? write.expr->columns : 1;
      ASSERT_TRUE(event.expr == write.expr && event.position / columns == write.position);
    }
  }
}

// Temporaries that share memory must be parted by a barrier.
void expect_no_shared_memory(const Plan& plan, const std::vector<std::pair<int, int>>& lifetimes) {
  const auto end_of = [](const PlanBuffer& buffer) {
    return buffer.arena_offset + numel(buffer.shape) * std::min<int64_t>(block_bytes(buffer.type), 4);
  };
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const PlanBuffer& a = plan.buffers[i];
    if (a.arena == kNone) continue;
    ASSERT_EQ(a.arena_offset % kBufferAlignment, 0);
    ASSERT_LE(end_of(a), plan.arena_bytes[a.arena]);
    for (size_t j = 0; j < i; ++j) {
      const PlanBuffer& b = plan.buffers[j];
      if (a.arena != b.arena || end_of(a) <= b.arena_offset || end_of(b) <= a.arena_offset) continue;
      ASSERT_TRUE(lifetimes[i].second < lifetimes[j].first || lifetimes[j].second < lifetimes[i].first);
    }
  }
}

void check(const Plan& plan, const Target& target) {
  SCOPED_TRACE(describe(plan));
  ASSERT_TRUE(plan.steps[0].barrier);
  std::vector<std::pair<int, int>> lifetimes(plan.buffers.size(), {INT32_MAX, -1});  // In barriers passed.
  std::vector<Events> since_barrier;
  int barriers = 0;
  for (const Step& step : plan.steps) {
    const Footprint footprint(plan, step);
    EXPECT_LE(std::ssize(footprint.buffers), target.max_operands);
    expect_no_race_within(footprint.events);
    if (step.barrier) {
      since_barrier.clear();
      ++barriers;
    }
    for (const Events& earlier : since_barrier)
      ASSERT_FALSE(conflict(earlier, footprint.events)) << step.label;
    since_barrier.push_back(footprint.events);
    for (const BufferId id : footprint.buffers)
      lifetimes[id] = {std::min(lifetimes[id].first, barriers), barriers};
  }
  for (const int64_t bytes : plan.arena_bytes) EXPECT_LE(bytes, target.max_buffer_bytes);
  expect_no_shared_memory(plan, lifetimes);
}

TEST(Hazards, RandomProgramsHaveNone) {
  const std::vector<Target> targets = {{},
                                       {.max_group_members = 8, .matvec_rows = 8},
                                       {.matmul_prologue = true},
                                       {.max_buffer_bytes = 512, .max_operands = 4, .max_group_members = 3}};
  for (uint32_t seed = 0; seed < 160 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Target& target = targets[seed % targets.size()];
    const PaperDevice paper(target);
    const std::vector<Tensor> state = RandomProgram::make_state(paper.device);
    check(paper.plan([&] { return RandomProgram::run(seed, state); }), target);
  }
}

TEST(Hazards, TheCheckSeesAMissingBarrier) {
  const PaperDevice paper;
  const Tensor x = paper.state({4, 4});
  const Plan plan = paper.plan([&] { return roll(x * 2, 1, 0); });
  ASSERT_EQ(plan.steps.size(), 2);
  EXPECT_TRUE(conflict(Footprint(plan, plan.steps[0]).events, Footprint(plan, plan.steps[1]).events));
}

}  // namespace
}  // namespace rondo
