#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/planner.h"
#include "rondo/tensor.h"
#include "runtime/runtime.h"

namespace rondo::sphere {

// The work of a step that is the same in every step, such as a factor made of parameters or the spectrum of a
// fixed forcing. A model has nowhere to put it but in `step`.
class Invariants {
 public:
  // Changes `outputs` to read such work's results, unless the planner fuses it away anyway. The outputs' own
  // memories change in each step, and so do those of `counters`.
  Invariants(const Device& device, std::vector<planner::Output>& outputs, std::span<const Tensor> counters);

  // For what the parameters hold now.
  void compute();
  // Empty if nothing was moved.
  std::string describe() const;

 private:
  std::optional<Replay> replay_;
};

}  // namespace rondo::sphere
