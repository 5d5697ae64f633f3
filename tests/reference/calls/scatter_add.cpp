#include "graph/calls/scatter_add.h"

#include "reference/calls/calls.h"

namespace rondo::reference {

std::vector<Array> evaluate_scatter_add(const graph::Node& node, const Operands& in, const Target&) {
  const auto& call = static_cast<const graph::ScatterAdd&>(*node.call);
  Array result(numel(node.shape));
  std::vector<Sum> sums(result.size());
  for (int64_t o = 0; o < call.outer; ++o) {
    for (int64_t i = 0; i < call.count; ++i) {
      const Number index = in[1][o % call.index_rows * call.count + i];
      if (index.error > 0) return {Array(result.size(), kAnything)};
      if (index.value < 0 || index.value >= static_cast<double>(call.size)) continue;
      for (int64_t j = 0; j < call.inner; ++j) {
        const int64_t place = (o * call.size + static_cast<int64_t>(index.value)) * call.inner + j;
        const Number term = in[0][(o * call.count + i) * call.inner + j];
        if (node.type == DType::F32) {
          sums[place].add(term);
        } else {
          result[place] = apply(Op::Add, node.type, result[place], term);
        }
      }
    }
  }
  for (size_t i = 0; node.type == DType::F32 && i < result.size(); ++i) result[i] = sums[i].total();
  return {result};
}

}  // namespace rondo::reference
