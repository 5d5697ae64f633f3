#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string_view>

#include "rondo/sphere_model.h"
#include "sphere/language/value.h"
#include "sphere/normals.h"

// MATLAB's functions, and its operators under their names. They throw Error, which the interpreter places.
namespace rondo::sphere::language {

// What one call of `init`, `step` or `shape` runs in.
struct Context {
  const Grid& grid;
  const Arguments* model = nullptr;  // A geometry has no device.
  // Without it, random numbers are the device's, and new in each step.
  std::optional<XoshiroNormals> random;
  Variables inputs;  // The arguments of the function.
};

struct Invocation {
  const List& arguments;
  size_t outputs;  // Those that the caller takes.
  Context& context;

  const Value& operator[](size_t i) const { return arguments[i]; }
  size_t size() const { return arguments.size(); }
};

struct Builtin {
  static constexpr size_t kAny = SIZE_MAX;
  static constexpr uint32_t kAll = ~0U;

  size_t fewest;  // Arguments.
  size_t most;
  std::function<List(const Invocation&)> run;
  uint32_t constants = 0;    // A bit for each argument that must be constant.
  bool reads_sizes = false;  // And no element, so the result is always constant.
};

using Builtins = std::map<std::string_view, Builtin>;

const Builtin* find_builtin(std::string_view name);

void add_elementwise(Builtins& builtins);
void add_arrays(Builtins& builtins);
void add_matrices(Builtins& builtins);
void add_reductions(Builtins& builtins);
void add_random(Builtins& builtins);
void add_harmonics(Builtins& builtins);

// Adapts a function with one result.
template <typename F>
std::function<List(const Invocation&)> one_result(F function) {
  return [function](const Invocation& call) { return List{function(call)}; };
}

// The rows and columns that the arguments of `zeros` or `randn` ask for.
std::pair<int64_t, int64_t> requested_size(std::span<const Value> arguments);

// 0 for MATLAB's dimension 1, and 1 for its 2.
int dimension_of(const Value& argument);
// The one that MATLAB works along by default.
inline int first_long_dimension(const Value& x) { return x.rows() == 1 ? 1 : 0; }

// Between [..., nlat, nphi] and npts x 1.
Value field_value(const Grid& grid, const Tensor& field);
Tensor field_tensor(const Grid& grid, const Value& value, const Device& device);

}  // namespace rondo::sphere::language
