#pragma once

#include <cstdint>

#include "graph/calls/attention.h"
#include "reference/families.h"

namespace rondo::reference {

// The inputs of attention or of its gradient.
class AttentionProblem {
 public:
  AttentionProblem(const graph::Node& node, const Operands& in)
      : call(static_cast<const graph::Attention&>(*node.call)), node_(node), in_(in) {}

  // Of an input [batch, heads, tokens, width], whose axes of size 1 broadcast.
  Row row(size_t input, int64_t batch, int64_t head, int64_t token) const;

  // One query's weights for every key, before dropout, and what dropout multiplies each by.
  Array weights(int64_t batch, int64_t head, int64_t query) const;
  Number kept(int64_t batch, int64_t head, int64_t query, int64_t key) const;

  // x, which a kernel may have rounded to the inputs' type.
  Number maybe_rounded(Number x) const;

  static Number dot(Row a, Row b);

  const graph::Attention& call;

 private:
  const graph::Node& node_;
  const Operands& in_;
};

}  // namespace rondo::reference
