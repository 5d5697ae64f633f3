#include "sphere/simulation/checkpoint.h"

#include <cmath>

#include "base/strings.h"
#include "rondo/ops.h"

namespace rondo::sphere {

Checkpoint::Checkpoint(const Outputs& live, int64_t runs) : runs_(runs) {
  for (const auto& [name, field] : live.fields) {
    names_.push_back(name);
    live_.push_back(field);
  }
  for (const auto& [name, state] : live.states) {
    names_.push_back(live.fields.contains(ascii_lower(name)) ? ascii_lower(name) : name);
    live_.push_back(state);
  }
  largest_ = compile([tensors = live_, runs] {
    std::vector<Tensor> largest;
    largest.reserve(tensors.size());
    for (const Tensor& x : tensors) largest.push_back(amax(abs(x.reshape({runs, -1})), 1));
    return stack(largest);
  });
}

void Checkpoint::save() {
  saved_.clear();
  for (const Tensor& x : live_) saved_.push_back(x.clone());
}

void Checkpoint::load() const {
  for (size_t i = 0; i < saved_.size(); ++i) live_[i].copy_(saved_[i]);
}

void Checkpoint::load(const std::vector<BlowUp>& stopped) const {
  if (stopped.empty()) return;
  std::vector<int32_t> flags(runs_);
  for (const BlowUp& blow_up : stopped) flags[blow_up.run] = 1;
  const Tensor has_stopped = tensor(flags, {runs_, 1, 1}, live_[0].device()) != 0;
  for (size_t i = 0; i < saved_.size(); ++i) live_[i].copy_(where(has_stopped, saved_[i], live_[i]));
}

std::vector<BlowUp> Checkpoint::inspect(int64_t step) {
  const std::vector<float> largest = largest_().to_vector();
  std::vector<BlowUp> found;
  for (int64_t run = 0; run < runs_; ++run) {
    for (size_t i = 0; i < names_.size(); ++i) {
      if (std::isfinite(largest[i * runs_ + run])) continue;
      found.emplace_back(step, names_[i], run);
      break;
    }
  }
  return found;
}

}  // namespace rondo::sphere
