#pragma once

#include "sphere/language/builtins.h"
#include "sphere/language/syntax.h"

namespace rondo::sphere::language {

// Runs the function on the context's inputs, and returns its variables as they are at the end. Work on
// constants is done at once, and work on tensors is added to the graph, so loops unroll and calls are
// inlined. Throws SourceError. A Budget must be alive.
Variables interpret(const Script& script, const Function& function, Context& context);

// The value of one of the function's outputs, from those variables.
const Value& output_of(const Script& script, const Variables& variables, const Expression& output);

}  // namespace rondo::sphere::language
