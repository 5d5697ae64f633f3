#include "sphere/language/signature.h"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>
#include <utility>

#include "base/fail.h"
#include "sphere/language/budget.h"
#include "sphere/language/interpreter.h"

namespace rondo::sphere::language {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

template <typename F>
Value by_degree(const Grid& grid, F value) {
  std::vector<double> elements = Value::allocate(2, grid.nlm());
  auto next = elements.begin();
  for (int64_t m = 0; m <= grid.lmax(); ++m) {
    for (int64_t l = m; l <= grid.lmax(); ++l) next = std::fill_n(next, 2, static_cast<double>(value(l)));
  }
  return {2, grid.nlm(), std::move(elements)};
}

template <typename F>
Value by_point(const Grid& grid, F value) {
  std::vector<double> elements = Value::allocate(grid.npts(), 1);
  for (int64_t i = 0; i < grid.npts(); ++i) elements[i] = value(i / grid.nphi(), i % grid.nphi());
  return {grid.npts(), 1, std::move(elements)};
}

}  // namespace

bool is_of_grid(std::string_view name) {
  return is_among(name, {"lam", "filt", "theta", "phi", "npts", "nlm", "nlat", "nphi", "lmax"});
}

Value value_of_grid(const Grid& grid, std::string_view name) {
  const std::span<const double> theta = grid.theta();
  const double spacing = 2 * std::numbers::pi / static_cast<double>(grid.nphi());
  if (name == "lam") return by_degree(grid, [](int64_t l) { return l * (l + 1); });
  if (name == "filt") return by_degree(grid, [&](int64_t l) { return l < grid.lmax() - 2; });
  if (name == "theta") return by_point(grid, [&](int64_t i, int64_t) { return theta[i]; });
  if (name == "phi")
    return by_point(grid, [&](int64_t, int64_t j) { return spacing * static_cast<double>(j); });
  return static_cast<double>(name == "npts"   ? grid.npts()
                             : name == "nlm"  ? grid.nlm()
                             : name == "nlat" ? grid.nlat()
                             : name == "nphi" ? grid.nphi()
                                              : grid.lmax());
}

bool is_metric_field(std::string_view name) { return std::ranges::count(kMetricFields, name) > 0; }

bool is_supplied_field(std::string_view name) {
  return is_among(name, {"noise", "gx", "gy", "gz"}) || is_metric_field(name);
}
bool is_supplied_spectrum(std::string_view name) { return is_among(name, {"Gx", "Gy", "Gz"}); }

bool is_reserved(std::string_view name) {
  return is_of_grid(name) || is_supplied_field(name) || is_supplied_spectrum(name) ||
         is_among(name, {"t", "jhat"});
}

const Function& entry_function(const Script& script, std::string_view name, std::string_view header) {
  const auto found = script.functions.find(name);
  if (found == script.functions.end())
    fail_at(script.source, {},
            fmt::format("expected a function '{}' in this file, such as: function {}", name, header));
  return found->second;
}

std::vector<std::string> argument_names(const Script& script, std::span<const Function* const> functions) {
  constexpr size_t kMostNames = 1000;
  std::vector<std::string> names;
  for (const Function* function : functions) {
    if (std::max(function->arguments.size(), function->outputs.size()) > kMostNames)
      fail_at(script.source, function->span,
              fmt::format("this passes the limit of {} arguments or outputs", kMostNames));
    for (const Expression& argument : function->arguments) {
      if (argument.kind == Expression::Kind::Ignored)
        fail_at(script.source, argument.span, "expected a name, since these arguments bind by name");
      if (std::ranges::count(names, argument.name) == 0) names.push_back(argument.name);
    }
  }
  return names;
}

void check_declared_are_used(const Script& script, const Declarations& declared,
                             const std::vector<std::string>& arguments) {
  for (const Word& word : declared.parameter_names) {
    if (std::ranges::count(arguments, word.name) == 0)
      fail_at(script.source, word.span,
              fmt::format("'{}' is declared, but is none of the arguments", word.name));
  }
}

void locate_parameters(const Script& script, std::span<const Function* const> functions,
                       std::vector<Parameter>& parameters) {
  for (const Function* function : functions) {
    for (const Expression& argument : function->arguments) {
      const auto found = std::ranges::find(parameters, argument.name, &Parameter::name);
      if (found == parameters.end() || found->line > 0) continue;
      found->line = argument.span.line;
      found->column = column_of(script.source, argument.span);
    }
  }
}

void fail_for_missing(const Source& source, std::span<const Parameter> missing) {
  const Parameter& first = missing[0];
  std::string names;
  for (const Parameter& parameter : missing) names += (names.empty() ? "'" : ", '") + parameter.name + "'";
  std::string reason = fmt::format(
      "the run needs a value for {}: set one, or declare a default with a line such as \"%#param {} = 1\"",
      names, first.name);
  if (first.line == 0) fail("{}: {}", source.name, reason);
  throw SourceError(source, first.line, first.column, std::ssize(first.name), std::move(reason));
}

double parameter_value(const Script& script, const Parameter& parameter, const Values& values) {
  if (const auto given = values.find(parameter.name); given != values.end()) return given->second;
  if (!parameter.value) fail_for_missing(script.source, {&parameter, 1});
  return *parameter.value;
}

const Value& sized_output(const Script& script, const Variables& variables, const Expression& output,
                          int64_t rows, int64_t columns) {
  const Value& value = output_of(script, variables, output);
  if (value.rows() != rows || value.columns() != columns) {
    fail_at(script.source, output.span,
            fmt::format("expected the output '{}' to be {}, but it is {}", output.name,
                        Budget::size_text(rows, columns), value.size_text()));
  }
  return value;
}

}  // namespace rondo::sphere::language
