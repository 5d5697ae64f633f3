#include "sphere/output/experiment.h"

#include <fmt/core.h>

#include <algorithm>

namespace rondo::sphere {

int64_t Experiment::runs() const {
  int64_t count = 1;
  for (const SweepAxis& axis : sweep) count *= std::ssize(axis.values);
  return count;
}

Values Experiment::swept(int64_t run) const {
  Values point;
  for (auto axis = sweep.rbegin(); axis != sweep.rend(); ++axis) {
    point[axis->name] = axis->values[run % axis->values.size()];
    run /= std::ssize(axis->values);
  }
  return point;
}

std::string describe_values(const Values& values, std::string_view separator) {
  std::string text;
  for (const auto& [name, value] : values)
    text += fmt::format("{}{} = {:g}", text.empty() ? "" : separator, name, value);
  return text;
}

const BlowUp* find_blow_up(const Snapshot& snapshot, int64_t run) {
  const auto found = std::ranges::find(snapshot.blow_ups, run, &BlowUp::run);
  return found == snapshot.blow_ups.end() ? nullptr : &*found;
}

}  // namespace rondo::sphere
