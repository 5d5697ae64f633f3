#include <numbers>
#include <utility>

#include "base/fail.h"
#include "sphere/language/budget.h"
#include "sphere/language/builtins.h"
#include "sphere/language/operations.h"

namespace rondo::sphere::language {
namespace {

Value fresh_normal(const Context& context, int64_t rows, int64_t columns) {
  if (!context.model->fresh_noise) fail("this run has no source of fresh noise");
  const int64_t count = Budget::checked_size(rows, columns);
  if (count == 0) return {rows, columns, 0.0};
  List fields;
  for (int64_t drawn = 0; drawn < count; drawn += context.grid.npts())
    fields.push_back(field_value(context.grid, context.model->fresh_noise()));
  return sliced(concatenated(fields, 0), 0, 0, count).reshaped(rows, columns);
}

Value random_array(const Invocation& call, bool normal) {
  const auto [rows, columns] = requested_size(call.arguments);
  std::optional<XoshiroNormals>& random = call.context.random;
  if (!random) {
    const Value x = fresh_normal(call.context, rows, columns);
    return normal ? x : (elementwise("erf", x / std::numbers::sqrt2) + 1) * 0.5;
  }
  std::vector<double> elements = Value::allocate(rows, columns);
  for (double& x : elements) x = normal ? random->normal() : random->uniform();
  return {rows, columns, std::move(elements)};
}

List seed_generator(const Invocation& call) {
  const int64_t seed = call[0].type() == Value::Type::Text && call[0].text("the seed") == "default"
                           ? 0
                           : call[0].integer("the seed");
  if (seed < 0 || seed > UINT32_MAX) fail("expected a seed from 0 to {}, but found {}", UINT32_MAX, seed);
  call.context.random.emplace(static_cast<uint32_t>(seed));
  return {};
}

}  // namespace

void add_random(Builtins& builtins) {
  builtins["rng"] = {1, 1, seed_generator, Builtin::kAll};
  builtins["rand"] = {0, 2, one_result([](const Invocation& x) { return random_array(x, false); }),
                      Builtin::kAll};
  builtins["randn"] = {0, 2, one_result([](const Invocation& x) { return random_array(x, true); }),
                       Builtin::kAll};
}

}  // namespace rondo::sphere::language
