#pragma once

#include "bindings/binding.h"
#include "rondo/state.h"

// Between a State and nested dicts, lists and tuples of tensors and plain values.
namespace rondo::python {

State state_in(nb::handle object);
nb::object object_of(const State& state);

}  // namespace rondo::python
