#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/fail.h"
#include "base/strings.h"
#include "rondo/sphere_model.h"
#include "sphere/language/budget.h"
#include "sphere/language/constants.h"
#include "sphere/language/interpreter.h"
#include "sphere/language/signature.h"

namespace rondo::sphere {
namespace language {
namespace {

const Expression* find_named(std::span<const Expression> list, std::string_view name) {
  const auto found = std::ranges::find(list, name, &Expression::name);
  return found == list.end() ? nullptr : &*found;
}

// `init` or `step`, whose first outputs are the states.
struct Entry {
  const Function* function = nullptr;
  std::vector<const Expression*> fields;
};

}  // namespace

// A model's script, and the role of each of its arguments and outputs.
class ModelFile {
 public:
  explicit ModelFile(Source source) : script(parse(std::move(source))) {
    init_.function = &entry_function(script, "init", "[U, u] = init(noise)");
    step_.function = &entry_function(script, "step", "[Un, u] = step(U, lam, dt)");
    const Declarations declared = read_declarations(script);
    const std::array entries = {init_.function, step_.function};
    const std::vector<std::string> arguments = argument_names(script, entries);
    degree = declared.degree.value_or(degree);
    presets = declared.presets;
    find_states(declared);
    check_order_of_states(declared);
    find_fields(declared);
    find_parameters(declared, arguments);
    locate_parameters(script, entries, parameters);

    std::set<std::string> changing(states.begin(), states.end());
    changing.insert(inputs.begin(), inputs.end());
    const std::set<std::string> constants = find_constants(script, entries, changing);
    for (Parameter& parameter : parameters) parameter.constant |= constants.contains(parameter.name);
  }

  Outputs init(const Arguments& arguments) const {
    return run(init_, arguments, XoshiroNormals(arguments.seed));
  }
  Outputs step(const Arguments& arguments) const { return run(step_, arguments, std::nullopt); }

  Script script;
  std::vector<std::string> states;
  std::vector<std::string> fields;
  std::vector<std::string> inputs;
  std::vector<Parameter> parameters;
  std::vector<Preset> presets;
  int64_t degree = 3;

 private:
  [[noreturn]] void refuse(const Span& span, std::string reason) const {
    fail_at(script.source, span, std::move(reason));
  }

  bool is_state(const std::string& name) const { return std::ranges::count(states, name) > 0; }

  const Parameter* find_parameter(const std::string& name) const {
    const auto found = std::ranges::find(parameters, name, &Parameter::name);
    return found == parameters.end() ? nullptr : &*found;
  }

  // The leading outputs of init that step takes by name. The first two may also go by U and V.
  void find_states(const Declarations& declared) {
    const Function& init = *init_.function;
    const Function& step = *step_.function;
    for (const Expression& output : init.outputs) {
      const std::string usual = states.empty() ? "U" : states.size() == 1 ? "V" : "";
      const bool takes_usual = find_named(step.arguments, usual) != nullptr &&
                               find_named(init.outputs, usual) == nullptr &&
                               find_named(init.arguments, usual) == nullptr &&
                               std::ranges::count(declared.parameters, usual, &Parameter::name) == 0;
      if (find_named(step.arguments, output.name) != nullptr || output.name == usual) {
        states.push_back(output.name);
      } else if (takes_usual) {
        states.push_back(usual);
      } else {
        break;
      }
      if (const Expression* argument = find_named(init.arguments, states.back()))
        refuse(argument->span,
               fmt::format("'{}' is a state, which init makes and cannot take", argument->name));
    }
    if (states.empty())
      refuse(init.span, "expected init's first output to be a state, which step takes by its name");
  }

  // Outputs bind by position, so states in another order would trade places in each step.
  void check_order_of_states(const Declarations& declared) const {
    const Function& init = *init_.function;
    const Function& step = *step_.function;
    for (size_t i = 0; i < std::min(states.size(), step.outputs.size()); ++i) {
      if (const Expression& output = step.outputs[i]; is_state(output.name) && output.name != states[i])
        refuse(output.span,
               fmt::format("expected the new '{}' here, since init returns the states in the order {}",
                           states[i], fmt::join(states, ", ")));
    }
    for (const Expression& output : std::span(init.outputs).subspan(states.size())) {
      const std::string& name = output.name;
      if (find_named(step.arguments, name) != nullptr && find_named(init.arguments, name) == nullptr &&
          !is_state(name) && !is_reserved(name) &&
          std::ranges::count(declared.parameters, name, &Parameter::name) == 0)
        refuse(output.span, fmt::format("step takes '{}', so expected it before '{}': the states come first",
                                        name, init.outputs[states.size()].name));
    }
  }

  // Unless they are declared, there is one for each state: that of its name in lower case, or the next
  // output.
  void find_fields(const Declarations& declared) {
    const auto after_states = [&](const Function& function) {
      if (function.outputs.size() <= states.size()) {
        refuse(function.span,
               fmt::format("expected {} to return the states ({}) and then a field. The states are "
                           "init's outputs that step takes, and must be spectra",
                           function.name, fmt::join(states, ", ")));
      }
      return std::span(function.outputs).subspan(states.size());
    };
    const std::span<const Expression> of_init = after_states(*init_.function);
    const std::span<const Expression> of_step = after_states(*step_.function);

    for (const Word& field : declared.fields) {
      init_.fields.push_back(find_named(of_init, field.name));
      step_.fields.push_back(find_named(of_step, field.name));
      if (init_.fields.back() == nullptr || step_.fields.back() == nullptr)
        refuse(field.span,
               fmt::format("expected both init and step to return '{}' after the states", field.name));
    }
    const auto in_lower_case = [&](const std::string& state) {
      return find_named(of_step, ascii_lower(state));
    };
    const bool by_name = std::ranges::all_of(states, in_lower_case);
    for (size_t i = 0; declared.fields.empty() && i < std::min(states.size(), of_step.size()); ++i) {
      const Expression* field = by_name ? in_lower_case(states[i]) : &of_step[i];
      if (std::ranges::count(step_.fields, field) > 0) continue;
      const Expression* first = find_named(of_init, field->name);
      if (first == nullptr && i >= of_init.size())
        refuse(init_.function->span,
               fmt::format("expected init to return the field '{}', as step does", field->name));
      init_.fields.push_back(first != nullptr ? first : &of_init[i]);
      step_.fields.push_back(field);
    }
    for (const Expression* field : step_.fields) fields.push_back(field->name);
  }

  void find_parameters(const Declarations& declared, std::vector<std::string> arguments) {
    // The clock needs dt, even if no function does.
    const bool takes_dt = std::ranges::count(arguments, "dt") > 0;
    if (!takes_dt && std::ranges::count(declared.parameters, "dt", &Parameter::name) > 0)
      arguments.emplace_back("dt");
    check_declared_are_used(script, declared, arguments);
    for (const Word& word : declared.parameter_names) {
      if (is_state(word.name))
        refuse(word.span, fmt::format("'{}' is a state, and cannot be a parameter", word.name));
    }

    parameters = declared.parameters;
    // Alone, r is a rate rather than a term of the metric.
    const bool has_metric = std::ranges::count_if(arguments, is_metric_field) > 1;
    for (const std::string& name : arguments) {
      if (is_state(name) || find_parameter(name) != nullptr || is_of_grid(name)) continue;
      if (is_reserved(name) && (name != "r" || has_metric)) {
        inputs.push_back(name);
      } else if (name == "niter") {
        parameters.push_back({name, 8, 0, 64, "Iterations that correct the solve for the surface", true});
      } else if (name == "lam3") {
        parameters.push_back({name, 0.5, 0.1, 2, "Wavelength of the random field", true});
      } else {
        parameters.push_back({name});
      }
    }
    add_stock_model(parameters, declared.parameters.size(), presets);
    for (const Word& word : declared.preset_names) {
      if (find_parameter(word.name) == nullptr)
        refuse(word.span, fmt::format("expected a parameter, but '{}' is none", word.name));
    }
  }

  // Its last axes must be `last`, or broadcast to that.
  const Tensor& given(const std::map<std::string, Tensor>& tensors, const std::string& name,
                      const Shape& last) const {
    const auto found = tensors.find(name);
    if (found == tensors.end() || !found->second.defined())
      fail("{}: the argument '{}' was not given", script.source.name, name);
    const Shape& shape = found->second.shape();
    const auto fits = [](int64_t wanted, int64_t size) { return size == wanted || size == 1; };
    if (shape.size() < last.size() || !std::equal(last.rbegin(), last.rend(), shape.rbegin(), fits) ||
        found->second.dtype() != DType::F32) {
      fail("{}: expected '{}' to be f32 with the last axes {}, but it is {} {}", script.source.name, name,
           to_string(last), rondo::name(found->second.dtype()), to_string(shape));
    }
    return found->second;
  }

  Value bound(const Expression& argument, const Arguments& arguments) const {
    const std::string& name = argument.name;
    const Grid& grid = arguments.grid;
    const Parameter* parameter = find_parameter(name);
    if (is_state(name) || (parameter == nullptr && is_supplied_spectrum(name))) {
      const Tensor& spectrum = given(arguments.spectra, name, {grid.nlm(), 2});
      return Value(spectrum.expand(with_last_axes(spectrum, 2, {grid.nlm(), 2})));
    }
    if (parameter == nullptr && is_of_grid(name)) return value_of_grid(grid, name);
    if (parameter == nullptr && is_supplied_field(name))
      return field_value(grid, given(arguments.fields, name, {grid.nlat(), grid.nphi()}));
    if (!arguments.scalars.contains(name)) {
      if (parameter != nullptr) return parameter_value(script, *parameter, arguments.constants);
      if (arguments.constants.contains(name)) return arguments.constants.at(name);
    }
    const Tensor& scalar = given(arguments.scalars, name, {});
    return Value(scalar.reshape(with_last_axes(scalar, 0, {1, 1})));
  }

  Outputs run(const Entry& entry, const Arguments& arguments,
              const std::optional<XoshiroNormals>& random) const {
    const Function& function = *entry.function;
    const Grid& grid = arguments.grid;
    const Budget budget(grid);
    Context context{.grid = grid, .model = &arguments, .random = random};
    for (const Expression& argument : function.arguments)
      context.inputs[argument.name] = bound(argument, arguments);
    const Variables variables = interpret(script, function, context);

    Outputs outputs;
    for (size_t i = 0; i < states.size(); ++i)
      outputs.states[states[i]] =
          sized_output(script, variables, function.outputs[i], 2, grid.nlm()).floats(arguments.device);
    for (size_t i = 0; i < fields.size(); ++i) {
      const Value& field = sized_output(script, variables, *entry.fields[i], grid.npts(), 1);
      outputs.fields[fields[i]] = field_tensor(grid, field, arguments.device);
    }
    return outputs;
  }

  Entry init_;
  Entry step_;
};

}  // namespace language

struct Model::Parsed : language::ModelFile {
  using ModelFile::ModelFile;
};

Model::Model(Source source) : parsed_(std::make_shared<Parsed>(std::move(source))) {}

const Source& Model::source() const { return parsed_->script.source; }
const std::vector<std::string>& Model::states() const { return parsed_->states; }
const std::vector<std::string>& Model::fields() const { return parsed_->fields; }
const std::vector<Parameter>& Model::parameters() const { return parsed_->parameters; }
const std::vector<Preset>& Model::presets() const { return parsed_->presets; }
const std::vector<std::string>& Model::inputs() const { return parsed_->inputs; }
int64_t Model::degree() const { return parsed_->degree; }

Outputs Model::init(const Arguments& arguments) const { return parsed_->init(arguments); }
Outputs Model::step(const Arguments& arguments) const { return parsed_->step(arguments); }

}  // namespace rondo::sphere
