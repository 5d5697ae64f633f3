#include "text/jinja/limits.h"

#include <optional>

#include "base/fail.h"

namespace rondo::jinja {
namespace {

thread_local std::optional<size_t> steps_left;

}  // namespace

StepBudget::StepBudget() { steps_left = kMaxSteps; }
StepBudget::~StepBudget() { steps_left.reset(); }

void charge(size_t steps) {
  if (!steps_left) return;
  if (steps > *steps_left) fail("rendering takes more than the limit of {} steps", kMaxSteps);
  *steps_left -= steps;
}

}  // namespace rondo::jinja
