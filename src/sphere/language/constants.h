#pragma once

#include <set>
#include <span>
#include <string>

#include "sphere/language/syntax.h"

namespace rondo::sphere::language {

// The arguments of the entry functions whose values reach a condition, a range, a size or an index, and so
// shape the plan. `changing` are the arguments that are tensors in any case.
//
// It ignores the order of statements, which keeps it linear. An argument too many only costs compiling when
// it changes, and for one too few the interpreter asks for a declaration.
std::set<std::string> find_constants(const Script& script, std::span<const Function* const> entries,
                                     const std::set<std::string>& changing);

}  // namespace rondo::sphere::language
