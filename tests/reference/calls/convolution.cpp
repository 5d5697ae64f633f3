#include "graph/calls/convolution.h"

#include "base/parallel.h"
#include "reference/calls/calls.h"

namespace rondo::reference {
namespace {

using graph::Convolution;

// Calls visit(x, w, y) with the three offsets of each term that image n, group g and channels i and o share.
template <typename Visit>
void for_convolution_terms(const Convolution& c, int64_t n, int64_t g, int64_t i, int64_t o,
                           const Visit& visit) {
  for (int64_t pixel = 0; pixel < c.output_pixels(); ++pixel) {
    for (int64_t tap = 0; tap < c.taps(); ++tap) {
      const int64_t row = c.down.place(pixel / c.across.output, tap / c.across.taps);
      const int64_t column = c.across.place(pixel % c.across.output, tap % c.across.taps);
      if (row < 0 || row >= c.down.input || column < 0 || column >= c.across.input) continue;
      visit(((n * c.groups + g) * c.inputs + i) * c.input_pixels() + row * c.across.input + column,
            ((g * c.outputs + o) * c.inputs + i) * c.taps() + tap,
            ((n * c.groups + g) * c.outputs + o) * c.output_pixels() + pixel);
    }
  }
}

}  // namespace

std::vector<Array> evaluate_convolution(const graph::Node& node, const Operands& in, const Target&) {
  using enum Convolution::Mode;
  const auto& c = static_cast<const Convolution&>(*node.call);
  const Array& first = in[0];
  const Array& second = in[1];
  std::vector<Sum> sums(numel(node.shape));
  const auto add = [&](int64_t x, int64_t w, int64_t y) {
    if (c.mode == Output) sums[y].add_product(first[x], second[w]);
    if (c.mode == InputGradient) sums[x].add_product(first[y], second[w]);
    if (c.mode == WeightGradient) sums[w].add_product(first[y], second[x]);
  };
  // Each task has a channel of the result to itself.
  const bool by_inputs = c.mode == InputGradient;
  const int64_t own = by_inputs ? c.inputs : c.outputs;
  parallel_for(c.groups * own, [&](int64_t task) {
    for (int64_t n = 0; n < c.batch; ++n) {
      for (int64_t other = 0; other < (by_inputs ? c.outputs : c.inputs); ++other) {
        for_convolution_terms(c, n, task / own, by_inputs ? task % own : other,
                              by_inputs ? other : task % own, add);
      }
    }
  });
  Array result;
  for (const Sum& sum : sums) result.push_back(sum.total_of_random_signs());
  return {result};
}

}  // namespace rondo::reference
