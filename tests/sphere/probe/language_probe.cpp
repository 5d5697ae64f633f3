// language_probe FILE constant|tensor|batch
//
// Calls each function of FILE whose name starts with "case". It prints a line for each: the name, and then
// the size and elements of its output `y`, or "error" and the reason.
//
// The arguments are the variables that the function `inputs` leaves. They stay constants, or become tensors
// of a compiled program. In a batch they are the second of two runs, beside their halves.
#include <fmt/core.h>

#include <string_view>
#include <vector>

#include "rondo/ops.h"
#include "rondo/program.h"
#include "sphere/language/budget.h"
#include "sphere/language/interpreter.h"

namespace {

using namespace rondo;
using namespace rondo::sphere;
using namespace rondo::sphere::language;

void print_case(const Script& script, const Function& function, std::string_view form) {
  const Arguments arguments{.grid = Grid(3), .device = Device::get_default()};
  const Budget budget(arguments.grid);
  Context context{.grid = arguments.grid, .model = &arguments, .random = XoshiroNormals(0)};
  context.inputs = interpret(script, script.functions.at("inputs"), context);
  for (auto& [name, value] : context.inputs) {
    if (form == "constant") continue;
    const Tensor x = value.floats(arguments.device);
    value = Value(form == "batch" ? stack({x / 2, x}) : x);
  }

  Value y;
  Program program = compile([&] {
    y = output_of(script, interpret(script, function, context), function.outputs.at(0));
    return y.is_constant() ? zeros({1}) : y.floats(arguments.device);
  });
  const std::vector<float> runs = program().to_vector();
  fmt::print("{} {} {}", function.name, y.rows(), y.columns());
  for (int64_t i = 0; i < y.size(); ++i)
    fmt::print(" {}", y.is_constant() ? y[i] : runs[runs.size() - y.size() + i]);
  fmt::print("\n");
}

}  // namespace

int main(int count, char** words) {
  if (count != 3) return 2;
  try {
    const Script script = parse(Source::read(words[1]));
    for (const auto& [name, function] : script.functions) {
      try {
        if (name.starts_with("case")) print_case(script, function, words[2]);
      } catch (const SourceError& error) {
        fmt::print("{} error {}\n", name, error.reason);
      }
    }
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
