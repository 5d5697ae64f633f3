#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sphere/language/declarations.h"
#include "sphere/language/value.h"

// What models and geometries share: their arguments bind by name.
namespace rondo::sphere::language {

// Constants that follow from the grid, such as `lam` and `theta`.
bool is_of_grid(std::string_view name);
Value value_of_grid(const Grid& grid, std::string_view name);

// What a simulation supplies.
constexpr auto kMetricFields = std::to_array<std::string_view>(
    {"p1", "p2", "q2", "r", "dp1", "dq2", "jinv", "Vtx", "Vty", "Vtz", "Vpx", "Vpy", "Vpz"});
bool is_metric_field(std::string_view name);
bool is_supplied_field(std::string_view name);
bool is_supplied_spectrum(std::string_view name);

bool is_reserved(std::string_view name);

// `header` shows how the function is written, for the error if it is missing.
const Function& entry_function(const Script& script, std::string_view name, std::string_view header);

// The names of the functions' arguments, each once.
std::vector<std::string> argument_names(const Script& script, std::span<const Function* const> functions);

// Throws if a declared parameter is no argument.
void check_declared_are_used(const Script& script, const Declarations& declared,
                             const std::vector<std::string>& arguments);

// Gives each parameter the place of its first argument.
void locate_parameters(const Script& script, std::span<const Function* const> functions,
                       std::vector<Parameter>& parameters);

// Throws for parameters that have neither a value nor a default. It points at the first, which may well be a
// misspelt name.
[[noreturn]] void fail_for_missing(const Source& source, std::span<const Parameter> missing);

// Its value in `values`, or its default.
double parameter_value(const Script& script, const Parameter& parameter, const Values& values);

// The value of an output, which must have this size.
const Value& sized_output(const Script& script, const Variables& variables, const Expression& output,
                          int64_t rows, int64_t columns);

}  // namespace rondo::sphere::language
