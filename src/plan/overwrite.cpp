#include "plan/overwrite.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "plan/task.h"

namespace rondo::planner {
namespace {

// Smaller ones hardly add to the peak, and apart they need fewer barriers.
constexpr int64_t kLeastOverwrittenBytes = 32 * kMiB;

struct StepTouch {
  size_t step = 0;
  Touch touch;
};

// The access once element i of its buffer has moved to layout(i), if strides can express that.
std::optional<Access> moved(Access access, const View& layout) {
  const std::optional<View> view = graph::composed(access.view, layout);
  if (!view) return std::nullopt;
  if (access.index == kNone || access.index_limit == 1)
    return Access{access.buffer, *view, access.index, 0, access.index_limit};

  const std::optional<View> all = graph::composed(graph::simplified(reach(access)), layout);
  if (!all) return std::nullopt;
  access.view = *view;
  access.index_stride = all->strides.back();
  if (graph::simplified(reach(access)) != *all) return std::nullopt;
  return access;
}

class Overwriter {
 public:
  explicit Overwriter(Schedule& schedule) : schedule_(schedule), uses_(schedule_.buffers.size()) {
    for (size_t step = 0; step < schedule_.tasks.size(); ++step) {
      for (const Touch& touch : touches(schedule_.tasks[step].step)) {
        const PlanBuffer& buffer = schedule_.buffers[*touch.buffer];
        if (schedule.memories[*touch.buffer] == nullptr &&
            graph::device_bytes(buffer.type, numel(buffer.shape)) >= kLeastOverwrittenBytes) {
          uses_[*touch.buffer].push_back({step, touch});
        }
      }
    }
  }

  void run() {
    for (size_t step = 0; step < schedule_.tasks.size(); ++step) {
      const Expr* expr = sole_expression(schedule_.tasks[step].step);
      if (expr == nullptr) continue;
      for (const Store& store : expr->stores) {
        if (!begins_with(store, step)) continue;
        for (const Access& load : expr->loads) {
          if (ends_with(load, step) && overwrite(load, store.access)) break;
        }
      }
    }
  }

 private:
  // Whether the store is all that writes its temporary up to this step.
  bool begins_with(const Store& store, size_t step) const {
    const std::vector<StepTouch>& uses = uses_[store.access.buffer];
    return !store.per_row && store.access.index == kNone && !uses.empty() &&
           uses[0].touch.access == &store.access && (uses.size() == 1 || uses[1].step > step);
  }

  // Whether the load reads all of its temporary in order, and is the only touch of it from this step on.
  bool ends_with(const Access& load, size_t step) const {
    if (load.buffer == kNone || load.index != kNone) return false;
    const std::vector<StepTouch>& uses = uses_[load.buffer];
    return uses.size() > 1 && uses.back().touch.access == &load && uses.end()[-2].step < step &&
           load.view == View{schedule_.buffers[load.buffer].shape, {1}};
  }

  bool overwrite(const Access& load, const Access& store) {
    const BufferId from = load.buffer;
    const BufferId to = store.buffer;
    if (schedule_.buffers[from].type != schedule_.buffers[to].type) return false;
    std::vector<StepTouch>& uses = uses_[from];
    if (load.view != store.view) {
      // Only padding is worth it: any other order would slow the earlier steps.
      if (store.view.shape.size() != 2 || store.view.strides[1] != 1) return false;
      std::vector<Access> accesses;
      for (const StepTouch& use : uses) {
        std::optional<Access> access =
            use.touch.access == nullptr ? std::nullopt : moved(*use.touch.access, store.view);
        if (!access) return false;
        accesses.push_back(std::move(*access));
      }
      for (size_t i = 0; i < uses.size(); ++i) *uses[i].touch.access = std::move(accesses[i]);
    }
    for (const StepTouch& use : uses) *use.touch.buffer = to;
    uses.insert(uses.end(), uses_[to].begin(), uses_[to].end());
    uses_[to] = std::exchange(uses, {});
    return true;
  }

  Schedule& schedule_;
  std::vector<std::vector<StepTouch>> uses_;  // Of each large temporary, in order.
};

}  // namespace

void overwrite_temporaries(Schedule& schedule) { Overwriter(schedule).run(); }

}  // namespace rondo::planner
