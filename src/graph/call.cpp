#include "graph/call.h"

#include <utility>

#include "base/fail.h"

namespace rondo::graph {
namespace {

void check_operand(const Call& parameters, DType type, const Shape& shape, bool fused) {
  if (numel(shape) == 0 || is_quantized(type) || (fused && (type != DType::F32 || shape.empty())))
    fail("{}: its kernel cannot take or give {} {}", parameters.label, name(type), to_string(shape));
}

}  // namespace

std::vector<NodePtr> call(std::shared_ptr<const Call> parameters, std::vector<NodePtr> inputs) {
  const std::vector<Call::Result>& results = parameters->results;
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_operand(*parameters, inputs[i]->type, inputs[i]->shape,
                  parameters->forms.at(i) == Call::Form::Computed);
  }
  for (const Call::Result& result : results)
    check_operand(*parameters, result.type, result.shape, result.fused);

  std::vector<NodePtr> nodes = {make_node({.kind = Kind::Call,
                                           .type = results.at(0).type,
                                           .shape = results[0].shape,
                                           .inputs = std::move(inputs),
                                           .call = std::move(parameters)})};
  for (uint32_t i = 1; i < results.size(); ++i) {
    nodes.push_back(make_node({.kind = Kind::CallResult,
                               .type = results[i].type,
                               .shape = results[i].shape,
                               .inputs = {nodes[0]},
                               .bits = i}));
  }
  return nodes;
}

}  // namespace rondo::graph
