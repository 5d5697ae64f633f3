#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sphere/language/syntax.h"

namespace rondo::sphere::language {

struct Word {
  std::string name;
  Span span;
};

// What a file's `%#` comments say.
struct Declarations {
  std::vector<Parameter> parameters;
  std::vector<Word> parameter_names;  // One for each parameter.
  std::vector<Preset> presets;
  std::vector<Word> preset_names;  // The parameters that presets set.
  std::vector<Word> fields;
  std::optional<int64_t> degree;
  std::optional<Span> only_for_models;  // The first that a geometry cannot have.
};

Declarations read_declarations(const Script& script);

// Files for turing-sphere and turing-surface declare nothing. If the parameters without a declaration, from
// `first` on, include all of a stock model's or shape's, this gives them its defaults and ranges.
void add_stock_model(std::vector<Parameter>& parameters, size_t first, std::vector<Preset>& presets);
void add_stock_shape(std::vector<Parameter>& parameters, size_t first);

}  // namespace rondo::sphere::language
