#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rondo/tensor.h"

// Where operations let a KernelVariant take their place.
namespace rondo {

// Lets variants be registered under this name.
void declare_variable_operation(const std::string& name);

bool any_variants();

// What a variant makes of the inputs, converted to the types of `like`, whose shapes it must have. The first
// input is defined. Empty if there is no variant, or all decline.
std::vector<Tensor> run_variant(std::string_view op, const std::vector<Tensor>& inputs,
                                const std::vector<Tensor>& like);

// A variant's result for inputs(), or else `generic`. That is lazy, so it costs nothing if it is dropped.
template <typename Inputs>
Tensor varied(std::string_view op, Tensor generic, const Inputs& inputs) {
  if (!any_variants()) return generic;
  const std::vector<Tensor> results = run_variant(op, inputs(), {generic});
  return results.empty() ? generic : results[0];
}

}  // namespace rondo
