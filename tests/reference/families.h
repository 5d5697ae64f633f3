#pragma once

#include <span>
#include <vector>

#include "graph/node.h"
#include "plan/target.h"
#include "reference/number.h"

// The nodes that are more than element-wise. graph/node.h and plan/step.h say what they mean.
namespace rondo::reference {

// The values of a node's inputs.
class Operands {
 public:
  void add(const Array& values) { arrays_.push_back(&values); }
  const Array& operator[](size_t i) const { return *arrays_.at(i); }
  size_t size() const { return arrays_.size(); }

 private:
  std::vector<const Array*> arrays_;
};

using Row = std::span<const Number>;

Number reduce(Reduction reduction, DType type, Row x);
Array normalize(Row x, bool centre, float epsilon);
Array softmax(Row x);
Array log_softmax(Row x);
Array rope(Row x, Row cos, Row sin, bool adjacent);

Array round_row(Row x, Rounding rounding);
Array product(const graph::Node& node, const Operands& in);

Array paged_write(const graph::Node& node, const Operands& in);
// `in_halves`: queries and probabilities may be rounded to f16.
Array paged_attention(const graph::Node& node, const Operands& in, bool in_halves);

// Scores and settings must be exact.
Number sample(Row scores, Row logits, Row settings);

std::vector<Array> evaluate_call(const graph::Node& node, const Operands& in, const Target& target);

}  // namespace rondo::reference
