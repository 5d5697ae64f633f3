#include "sphere/language/budget.h"

#include <algorithm>

#include "base/fail.h"

namespace rondo::sphere::language {
namespace {

constexpr int64_t kMostPlannedOperations = 20'000;

thread_local Budget* current_budget = nullptr;

}  // namespace

Budget::Budget(const Grid& grid) : outer_(current_budget), npts_(grid.npts()), nlm_(grid.nlm()) {
  current_budget = this;
}

Budget::~Budget() { current_budget = outer_; }

void Budget::count_evaluation() {
  const int64_t most = 1'000'000 + 50 * current_budget->npts_;
  if (++current_budget->evaluations_ > most)
    fail("this passes the limit of {} evaluations; does a loop never end?", most);
}

void Budget::count_planned_operation() {
  if (++current_budget->planned_operations_ > kMostPlannedOperations)
    fail("with its loops unrolled, the plan passes the limit of {} operations", kMostPlannedOperations);
}

void Budget::count_elements(int64_t elements) {
  const int64_t most = 50'000'000 + 2000 * current_budget->npts_;
  current_budget->elements_ += std::min(elements, most + 1);
  if (current_budget->elements_ > most) fail("this passes the limit of {} computed elements", most);
}

int64_t Budget::checked_size(int64_t rows, int64_t columns) {
  const int64_t most = std::max<int64_t>(4'000'000, 16 * current_budget->npts_);
  if (rows > most || columns > most || (rows > 0 && columns > most / rows))
    fail("an array of {}x{} passes the limit of {} elements", rows, columns, most);
  return rows * columns;
}

std::string Budget::size_text(int64_t rows, int64_t columns) {
  const bool spectrum = rows == 2 && columns == current_budget->nlm_;
  const bool field = rows == current_budget->npts_ && columns == 1;
  return fmt::format("{}x{}{}", rows, columns, spectrum ? " (a spectrum)" : field ? " (a field)" : "");
}

}  // namespace rondo::sphere::language
