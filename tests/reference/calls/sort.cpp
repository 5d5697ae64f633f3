#include "graph/calls/sort.h"

#include <algorithm>
#include <numeric>

#include "reference/calls/calls.h"

namespace rondo::reference {

std::vector<Array> evaluate_sort(const graph::Node& node, const Operands& in, const Target&) {
  const auto& call = static_cast<const graph::Sort&>(*node.call);
  const auto less = [](double a, double b) { return std::isnan(b) ? !std::isnan(a) : a < b; };
  Array values, columns;
  for (int64_t row = 0; row < call.rows; ++row) {
    const Row x = Row(in[0]).subspan(row * call.length, call.length);
    std::vector<int64_t> order(call.length);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
      return call.descending ? less(x[b].value, x[a].value) : less(x[a].value, x[b].value);
    });
    // No place in the order moves by more than the elements do, but neighbours that close may change places.
    const double error = std::ranges::max_element(x, {}, &Number::error)->error;
    const auto is_close = [&](int64_t i, int64_t j) {
      return error > 0 && j >= 0 && j < call.length &&
             !(std::abs(x[order[i]].value - x[order[j]].value) > 2 * error);
    };
    for (int64_t i = 0; i < call.kept; ++i) {
      values.push_back({x[order[i]].value, error});
      columns.push_back(is_close(i, i - 1) || is_close(i, i + 1) ? kAnything
                                                                 : Number{static_cast<double>(order[i])});
    }
  }
  return {values, columns};
}

}  // namespace rondo::reference
