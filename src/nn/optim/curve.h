#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <vector>

#include "nn/optim/number.h"
#include "rondo/lr_scheduler.h"

namespace rondo::optim {

// A group's rate is floor + amplitude * shape, where the amplitude begins as its initial rate less the floor.
// Being in closed form, it gathers no rounding errors over a long run in f32.
struct LRScheduler::Point {
  Number shape;
  Number floor = 0;
  // Whether the amplitude follows a change that something else made to the rate. If not, it begins anew.
  Number follows = 1;
  std::optional<Number> momentum;
};

class LRScheduler::Curve {
 public:
  std::function<Point(const Number& epoch, size_t group)> at;
  std::vector<double> initial_lrs;  // Empty to take them from the groups.
};

// Null if the optimiser has none.
inline Hyperparameter* momentum_of(ParamGroup& group) {
  return group.contains("beta1")      ? &group["beta1"]
         : group.contains("momentum") ? &group["momentum"]
                                      : nullptr;
}

}  // namespace rondo::optim
