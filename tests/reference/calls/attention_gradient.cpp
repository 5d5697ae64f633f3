#include "base/parallel.h"
#include "reference/calls/attention_problem.h"
#include "reference/calls/calls.h"

namespace rondo::reference {
namespace {

// A gradient [batch, tokens, heads, width] that is being summed.
class HeadSums {
 public:
  explicit HeadSums(const Shape& shape) : shape_(shape), sums_(numel(shape)) {}

  void add(int64_t batch, int64_t head, int64_t token, Number factor, Row row) {
    Sum* sums = &sums_[((batch * shape_[1] + token) * shape_[2] + head) * shape_[3]];
    for (int64_t e = 0; e < shape_[3]; ++e) sums[e].add_product(factor, row[e]);
  }

  Array totals() const {
    Array totals;
    totals.reserve(sums_.size());
    for (const Sum& sum : sums_) totals.push_back(sum.total_of_random_signs());
    return totals;
  }

 private:
  Shape shape_;
  std::vector<Sum> sums_;
};

}  // namespace

std::vector<Array> evaluate_attention_gradient(const graph::Node& node, const Operands& in, const Target&) {
  using graph::Attention;
  const AttentionProblem problem(node, in);
  const Attention& call = problem.call;
  HeadSums of_query(call.results[0].shape);
  HeadSums of_key(call.results[1].shape);
  HeadSums of_value(call.results[2].shape);
  parallel_for(call.batch * call.kv_heads, [&](int64_t task) {
    const int64_t batch = task / call.kv_heads;
    const int64_t kv_head = task % call.kv_heads;
    for (int64_t row = 0; row < call.group() * call.queries; ++row) {
      const int64_t head = kv_head * call.group() + row / call.queries;
      const int64_t query = row % call.queries;
      const Row incoming = problem.row(call.output_gradient_input(), batch, head, query);
      const Number along_output =
          AttentionProblem::dot(incoming, problem.row(call.output_input(), batch, head, query));
      const Array weights = problem.weights(batch, head, query);
      for (int64_t key = 0; key < call.keys; ++key) {
        if (weights[key].value == 0 && weights[key].error == 0) continue;
        const Number kept = problem.kept(batch, head, query, key);
        const Number of_weight =
            AttentionProblem::dot(incoming, problem.row(Attention::kValue, batch, kv_head, key)) * kept;
        const Number of_product =
            problem.maybe_rounded(weights[key] * (of_weight - along_output)) * Number{call.scale};
        of_query.add(batch, head, query, of_product, problem.row(Attention::kKey, batch, kv_head, key));
        of_key.add(batch, kv_head, key, of_product, problem.row(Attention::kQuery, batch, head, query));
        of_value.add(batch, kv_head, key, problem.maybe_rounded(weights[key]) * kept, incoming);
      }
    }
  });
  return {of_query.totals(), of_key.totals(), of_value.totals()};
}

}  // namespace rondo::reference
