#include "plan/schedule.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <set>
#include <unordered_map>
#include <utility>

#include "plan/expr_edit.h"

namespace rondo::planner {
namespace {

using Kind = Value::Kind;

void sort_unique(std::vector<int>& items) {
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

class Scheduler {
 public:
  Scheduler(std::vector<Task> tasks, const FlatGraph& flat)
      : flat_(flat), tasks_(std::move(tasks)), jobs_(tasks_.size()), slots_(flat.values.size()) {}

  Schedule run() {
    schedule_.tasks.reserve(tasks_.size());
    link();
    choose_victims();
    for (int t = 0; t < std::ssize(tasks_); ++t) {
      drop_own_conflicts(t);
      if (jobs_[t].missing == 0) wake(t);
    }
    while (!ready_.empty() || !held_.empty()) {
      if (ready_.empty()) {
        // Each task left waits for a reader that waits for one of them. The smallest writes elsewhere.
        ready_.push(held_.begin()->second);
        held_.erase(held_.begin());
      }
      const int t = ready_.top();
      ready_.pop();
      place(t);
    }
    for (const FlatGraph::Result& result : flat_.results) {
      const BufferId home = buffer_of(result.memory);
      if (slots_[result.value].buffer != home) copy(slots_[result.value].buffer, home);
    }
    return std::move(schedule_);
  }

 private:
  struct Job {
    std::vector<int> reads, writes;  // Values. Bases count as read.
    int missing = 0;                 // Reads that are not computed yet.
    int64_t size = 0;                // Elements written.
    bool staged = false;  // An update whose values wait in a temporary, so that its base need not move.
  };

  struct Slot {
    std::vector<int> readers;  // Tasks.
    int unread = 0;            // Those of them that are not placed yet.
    int writer = kNone;
    bool is_result = false;
    std::shared_ptr<graph::Memory> home;  // Where it should lie, unless it takes its base's buffer.
    int victim = kNone;                   // The value whose buffer it should take.
    int heir = kNone;                     // The value whose victim it is.
    BufferId buffer = kNone;
  };

  const Value& value(int v) const { return flat_.values[v]; }

  void link() {
    for (int t = 0; t < std::ssize(tasks_); ++t) {
      Job& job = jobs_[t];
      for (const Touch& touch : touches(tasks_[t].step)) {
        const int v = *touch.buffer;
        (touch.writes ? job.writes : job.reads).push_back(v);
        if (!touch.writes) continue;
        slots_[v].writer = t;
        job.size += value(v).size;
        if (value(v).base != kNone) job.reads.push_back(value(v).base);
      }
      sort_unique(job.reads);
      for (const int v : job.reads) {
        slots_[v].readers.push_back(t);
        ++slots_[v].unread;
        if (value(v).kind == Kind::Source) {
          slots_[v].buffer = buffer_of(value(v).node->memory);
          sources_[value(v).node->memory.get()] = v;
        } else {
          ++job.missing;
        }
      }
    }
  }

  bool is_free_base(int v) const {
    return v != kNone && value(v).kind != Kind::Source && !slots_[v].is_result && slots_[v].heir == kNone;
  }

  void inherit(int v, int victim) {
    slots_[v].victim = victim;
    slots_[victim].heir = v;
  }

  void choose_victims() {
    for (const FlatGraph::Result& result : flat_.results) slots_[result.value].is_result = true;
    // A chain of updates that ends in a result runs in the result's memory from its start.
    for (const FlatGraph::Result& result : flat_.results) {
      int v = result.value;
      for (; is_free_base(value(v).base); v = value(v).base) inherit(v, value(v).base);
      slots_[v].home = result.memory;
      if (const auto old = sources_.find(result.memory.get()); old != sources_.end()) inherit(v, old->second);
    }
    for (const Job& job : jobs_) {
      for (const int v : job.writes) {
        if (slots_[v].home == nullptr && is_free_base(value(v).base)) inherit(v, value(v).base);
      }
    }
  }

  void write_elsewhere(int v) {
    slots_[slots_[v].victim].heir = kNone;
    slots_[v].victim = kNone;
    slots_[v].home = nullptr;
  }

  // A task may overwrite what it reads only element by element.
  void drop_own_conflicts(int t) {
    for (const int v : jobs_[t].writes) {
      const int victim = slots_[v].victim;
      if (victim == kNone) continue;
      const std::vector<Touch> all = touches(tasks_[t].step);
      const Touch& write = *std::ranges::find(all, v, [](const Touch& touch) { return *touch.buffer; });
      const bool copies_first = value(v).base != kNone && value(v).base != victim;
      const bool conflicts = std::ranges::any_of(all, [&](const Touch& other) {
        if (other.writes) return *other.buffer != v && value(*other.buffer).base == victim;
        if (*other.buffer != victim) return false;
        const bool own_element = other.expr == write.expr && !write.per_row && in_lockstep(other, write);
        return copies_first || (!own_element && may_overlap(other, write));
      });
      if (!conflicts) continue;
      if (!copies_first && write.access != nullptr && numel(write.access->view.shape) < value(v).size) {
        jobs_[t].staged = true;
      } else {
        write_elsewhere(v);
      }
    }
  }

  // Whether another task has yet to read what v would overwrite.
  bool is_blocked(int v) const {
    const int victim = slots_[v].victim;
    if (victim == kNone) return false;
    return slots_[victim].unread >
           (std::ranges::binary_search(jobs_[slots_[v].writer].reads, victim) ? 1 : 0);
  }

  void wake(int t) {
    if (std::ranges::any_of(jobs_[t].writes, [&](int v) { return is_blocked(v); })) {
      held_.emplace(jobs_[t].size, t);
    } else {
      ready_.push(t);
    }
  }

  void place(int t) {
    for (const int v : jobs_[t].writes) {
      if (is_blocked(v)) write_elsewhere(v);
      Slot& slot = slots_[v];
      if (slot.victim != kNone) {
        slot.buffer = slots_[slot.victim].buffer;
      } else {
        slot.buffer =
            slot.home != nullptr ? buffer_of(slot.home) : add_buffer(value(v).type, {value(v).size}, nullptr);
      }
      const int base = value(v).base;
      if (base != kNone && base != slot.victim) copy(slots_[base].buffer, slot.buffer);
    }
    for (const Touch& touch : touches(tasks_[t].step)) *touch.buffer = slots_[*touch.buffer].buffer;
    schedule_.tasks.push_back(std::move(tasks_[t]));
    if (jobs_[t].staged) stage_store(*sole_expression(schedule_.tasks.back().step));

    for (const int v : jobs_[t].reads) {
      if (--slots_[v].unread > 1 || slots_[v].heir == kNone) continue;
      const int waiting = slots_[slots_[v].heir].writer;
      if (held_.erase({jobs_[waiting].size, waiting}) != 0) wake(waiting);
    }
    for (const int v : jobs_[t].writes) {
      for (const int reader : slots_[v].readers) {
        if (--jobs_[reader].missing == 0) wake(reader);
      }
    }
  }

  // Moves the one store of `first` to a task of its own.
  void stage_store(Expr& first) {
    Store store = std::move(first.stores[0]);
    first.stores.clear();
    const int64_t size = first.rows * first.columns;
    Expr second{.columns = size};
    const auto pass_on = [&](ValueId& id, DType type) {
      const Access access{add_buffer(type, {size}, nullptr), graph::simplified({{size}, {1}})};
      first.stores.push_back({access, id});
      id = emit_load(second, access, type);
    };
    pass_on(store.value, schedule_.buffers[store.access.buffer].type);
    if (store.access.index != kNone) pass_on(store.access.index, DType::I32);
    second.stores.push_back(std::move(store));
    schedule_.tasks.push_back({.step = {.work = MapStep{std::move(second)}}});
  }

  BufferId add_buffer(DType type, Shape shape, std::shared_ptr<graph::Memory> memory) {
    const auto id = static_cast<BufferId>(schedule_.buffers.size());
    schedule_.buffers.push_back({type, std::move(shape), memory == nullptr ? "temporary" : "storage"});
    schedule_.memories.push_back(std::move(memory));
    return id;
  }

  BufferId buffer_of(const std::shared_ptr<graph::Memory>& memory) {
    const auto [entry, added] = buffers_.try_emplace(memory.get());
    if (added) entry->second = add_buffer(memory->type, memory->shape, memory);
    return entry->second;
  }

  void copy(BufferId from, BufferId to) {
    const int64_t size = numel(schedule_.buffers[from].shape);
    const View all = graph::simplified({{size}, {1}});
    Expr expr{.columns = size};
    const ValueId element = emit_load(expr, {from, all}, schedule_.buffers[from].type);
    expr.stores.push_back({{to, all}, element});
    schedule_.tasks.push_back({.step = {.work = MapStep{std::move(expr)}}});
  }

  const FlatGraph& flat_;
  std::vector<Task> tasks_;
  std::vector<Job> jobs_;    // For each task.
  std::vector<Slot> slots_;  // For each value.
  std::unordered_map<const graph::Memory*, int> sources_;
  std::unordered_map<const graph::Memory*, BufferId> buffers_;
  std::priority_queue<int, std::vector<int>, std::greater<>> ready_;
  std::set<std::pair<int64_t, int>> held_;  // Size and task, for those that wait only for readers.
  Schedule schedule_;
};

}  // namespace

Schedule make_schedule(std::vector<Task> tasks, const FlatGraph& flat) {
  return Scheduler(std::move(tasks), flat).run();
}

}  // namespace rondo::planner
