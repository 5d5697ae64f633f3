#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/fail.h"
#include "rondo/ops.h"
#include "sphere/language/budget.h"
#include "sphere/language/builtins.h"
#include "sphere/language/operations.h"

namespace rondo::sphere::language {
namespace {

Builtin filled_with(double element, Value::Type type = Value::Type::Number) {
  const auto run = [=](const Invocation& call) {
    const auto [rows, columns] = requested_size(call.arguments);
    return Value(rows, columns, element, type);
  };
  return {0, 2, one_result(run), Builtin::kAll};
}

Value range_of(const Invocation& call) {
  const double first = call[0].number("the start of a range");
  const double step = call.size() == 3 ? call[1].number("the step of a range") : 1;
  const double last = call.arguments.back().number("the end of a range");
  // The end is reached despite rounding, as in 0:0.1:0.3.
  const double slack = 2 * std::numeric_limits<double>::epsilon() * std::max(std::abs(first), std::abs(last));
  const double steps = step == 0 ? -1 : std::floor((last - first + std::copysign(slack, step)) / step);
  if (std::isnan(steps) || steps > 0x1p53) fail("this range has no end");
  std::vector<double> elements = Value::allocate(1, steps < 0 ? 0 : static_cast<int64_t>(steps) + 1);
  for (size_t i = 0; i < elements.size(); ++i) {
    const double x = first + static_cast<double>(i) * step;
    elements[i] = step > 0 ? std::min(x, last) : std::max(x, last);
  }
  const int64_t count = std::ssize(elements);
  return {1, count, std::move(elements)};
}

Value evenly_spaced(const Invocation& call) {
  const int64_t count = std::max<int64_t>(0, call.size() > 2 ? call[2].integer("the count") : 100);
  if (!call[0].is_scalar() || !call[1].is_scalar()) fail("expected one number for each end");
  std::vector<double> shares = Value::allocate(1, count);
  for (int64_t i = 0; i < count; ++i)
    shares[i] = count == 1 ? 1 : static_cast<double>(i) / static_cast<double>(count - 1);
  const Value share(1, count, std::move(shares));
  return (1.0 - share) * call[0] + share * call[1];
}

List size_of(const Invocation& call) {
  const auto along = [&](int64_t dimension) {
    return dimension < 2 ? static_cast<double>(call[0].size(static_cast<int>(dimension))) : 1;
  };
  if (call.size() > 1) {
    const int64_t dimension = call[1].integer("the dimension");
    if (dimension < 1) fail("dimensions start at 1, but this is {}", dimension);
    return {along(dimension - 1)};
  }
  if (call.outputs < 2) return {Value(1, 2, std::vector{along(0), along(1)})};
  return {along(0), along(1)};
}

Value reshaped_array(const Invocation& call) {
  const Value& x = call[0];
  List sizes(call.arguments.begin() + 1, call.arguments.end());
  for (size_t i = 0; sizes.size() == 2 && i < 2; ++i) {
    if (sizes[i].size() > 0) continue;
    const int64_t other = sizes[1 - i].integer("a size");
    const int64_t missing = other > 0 ? x.size() / other : 0;
    sizes[i] = static_cast<double>(missing);
  }
  const auto [rows, columns] = requested_size(sizes);
  if (Budget::checked_size(rows, columns) != x.size())
    fail("{} has {} elements, which do not make {}x{}", x.size_text(), x.size(), rows, columns);
  return x.reshaped(rows, columns);
}

// `count` rows or columns, from place `first` on in steps of `step`, and around the ends.
Value cycled(const Value& x, int dimension, int64_t count, int64_t first = 0, int64_t step = 1) {
  const int64_t size = x.size(dimension);
  if (size == 0) return x;
  Budget::count_elements(Budget::checked_size(count, 1));
  std::vector<int64_t> places(count);
  for (int64_t i = 0; i < count; ++i) places[i] = ((first + i * step) % size + size) % size;
  return picked(x, dimension, places);
}

Value tiled(const Value& x, int64_t down, int64_t across) {
  const int64_t rows = Budget::checked_size(x.rows(), down);
  const int64_t columns = Budget::checked_size(x.columns(), across);
  const Value tall = down == 1 ? x : cycled(x, 0, rows);
  return across == 1 ? tall : cycled(tall, 1, columns);
}

Value flipped(const Value& x, int dimension) { return cycled(x, dimension, x.size(dimension), -1, -1); }

Value shifted_around(const Invocation& call) {
  const auto shifted = [](const Value& x, int dimension, double shift) {
    return cycled(x, dimension, x.size(dimension), -whole_number(shift, "the shift"));
  };
  const Value& shift = call[1].constant("the shift");
  if (call.size() == 2 && shift.size() == 2) return shifted(shifted(call[0], 0, shift[0]), 1, shift[1]);
  const int dimension = call.size() > 2 ? dimension_of(call[2]) : first_long_dimension(call[0]);
  return shifted(call[0], dimension, shift.number("the shift"));
}

// The first varies down the rows, and the second across the columns.
List grid_of(const Value& down, const Value& across) {
  return {tiled(down.reshaped(down.size(), 1), 1, across.size()),
          tiled(across.reshaped(1, across.size()), down.size(), 1)};
}

Value nonzero_places(const Invocation& call) {
  const Value& x = call[0].constant("the argument");
  const int64_t most = call.size() > 1 ? call[1].integer("the count") : x.size();
  Budget::count_elements(x.size());
  std::vector<double> places;
  for (int64_t i = 0; i < x.size() && std::ssize(places) < most; ++i) {
    if (x[i] != 0) places.push_back(static_cast<double>(i + 1));
  }
  const int64_t count = std::ssize(places);
  return x.rows() == 1 ? Value(1, count, std::move(places)) : Value(count, 1, std::move(places));
}

Value concatenated_tensors(std::span<const Value> parts, int dimension, const Device& device,
                           Value::Type type) {
  std::vector<Tensor> tensors;
  Tensor batch = zeros({1, 1}, DType::F32, device);  // Only its shape is used.
  for (const Value& part : parts) {
    Budget::count_planned_operation();
    tensors.push_back(part.as(type, device));
    batch = batch + zeros(with_last_axes(tensors.back(), 2, {1, 1}), DType::F32, device);
  }
  for (Tensor& part : tensors) part = part.expand(with_last_axes(batch, 2, {part.size(-2), part.size(-1)}));
  return Value(cat(tensors, -1 - dimension));
}

}  // namespace

std::pair<int64_t, int64_t> requested_size(std::span<const Value> arguments) {
  const auto side = [](double size) { return std::max<int64_t>(0, whole_number(size, "a size")); };
  if (arguments.empty()) return {1, 1};
  const Value& first = arguments[0].constant("a size");
  if (arguments.size() == 1 && first.size() == 2) return {side(first[0]), side(first[1])};
  return {side(first.number("a size")), side(arguments.back().number("a size"))};
}

int dimension_of(const Value& argument) {
  const int64_t dimension = argument.integer("the dimension");
  if (dimension != 1 && dimension != 2) fail("expected the dimension 1 or 2, but found {}", dimension);
  return static_cast<int>(dimension) - 1;
}

Value concatenated(std::span<const Value> parts, int dimension) {
  List kept;
  std::ranges::copy_if(parts, std::back_inserter(kept), [](const Value& part) { return part.size() > 0; });
  if (kept.size() < 2) return !kept.empty() ? kept[0] : parts.empty() ? Value() : parts[0];

  const Value& first = kept[0];
  Value::Type type = first.type();
  int64_t length = 0;
  for (const Value& part : kept) {
    if (part.size(1 - dimension) != first.size(1 - dimension)) {
      fail("expected parts with equally many {}, but found {} and {}", dimension == 0 ? "columns" : "rows",
           first.size_text(), part.size_text());
    }
    if (part.type() != type) type = Value::Type::Number;
    length += part.size(dimension);
  }
  const int64_t rows = dimension == 0 ? length : first.rows();
  const int64_t columns = dimension == 0 ? first.columns() : length;
  Budget::checked_size(rows, columns);
  if (const auto changing = std::ranges::find_if_not(kept, &Value::is_constant); changing != kept.end())
    return concatenated_tensors(kept, dimension, changing->device(), type);

  std::vector<double> elements = Value::allocate(rows, columns);
  int64_t corner = 0;
  for (const Value& part : kept) {
    for (int64_t i = 0; i < part.size(); ++i)
      elements[corner + i / part.rows() * rows + i % part.rows()] = part[i];
    corner += dimension == 0 ? part.rows() : part.size();
  }
  return {rows, columns, std::move(elements), type};
}

bool are_equal(const Value& a, const Value& b) {
  if (a.constant("what is compared").rows() != b.constant("what is compared").rows() ||
      a.columns() != b.columns())
    return false;
  Budget::count_elements(a.size());
  for (int64_t i = 0; i < a.size(); ++i) {
    if (a[i] != b[i]) return false;
  }
  return true;
}

void add_arrays(Builtins& builtins) {
  using Limits = std::numeric_limits<double>;
  using Call = const Invocation&;
  constexpr uint32_t kAll = Builtin::kAll;
  const auto add = [&](std::string_view name, size_t fewest, size_t most, uint32_t constants, auto function) {
    builtins[name] = {fewest, most, one_result(function), constants};
  };

  builtins["zeros"] = filled_with(0);
  builtins["ones"] = filled_with(1);
  builtins["pi"] = filled_with(std::numbers::pi);
  builtins["Inf"] = builtins["inf"] = filled_with(Limits::infinity());
  builtins["NaN"] = builtins["nan"] = filled_with(Limits::quiet_NaN());
  builtins["true"] = filled_with(1, Value::Type::Logical);
  builtins["false"] = filled_with(0, Value::Type::Logical);
  add("eps", 0, 0, 0, [](Call) { return Value(Limits::epsilon()); });
  add("colon", 2, 3, kAll, range_of);
  add("linspace", 2, 3, 0b100, evenly_spaced);

  const auto add_measure = [&](std::string_view name, Value (*measure)(const Value&)) {
    builtins[name] = {1, 1, one_result([measure](Call x) { return measure(x[0]); }), 0, true};
  };
  builtins["size"] = {1, 2, size_of, 0b10, true};
  add_measure("numel", [](const Value& x) { return Value(static_cast<double>(x.size())); });
  add_measure("length", [](const Value& x) {
    return Value(static_cast<double>(x.size() == 0 ? 0 : std::max(x.rows(), x.columns())));
  });
  add_measure("isempty", [](const Value& x) { return Value::logical(x.size() == 0); });
  add_measure("isscalar", [](const Value& x) { return Value::logical(x.is_scalar()); });

  add("horzcat", 0, Builtin::kAny, 0, [](Call x) { return concatenated(x.arguments, 1); });
  add("vertcat", 0, Builtin::kAny, 0, [](Call x) { return concatenated(x.arguments, 0); });
  add("reshape", 2, 3, 0b110, reshaped_array);
  add("repmat", 2, 3, 0b110, [](Call x) {
    const auto [down, across] = requested_size(std::span(x.arguments).subspan(1));
    return tiled(x[0], down, across);
  });
  add("circshift", 2, 3, 0b110, shifted_around);
  add("flipud", 1, 1, 0, [](Call x) { return flipped(x[0], 0); });
  add("fliplr", 1, 1, 0, [](Call x) { return flipped(x[0], 1); });
  add("flip", 1, 2, 0b10,
      [](Call x) { return flipped(x[0], x.size() > 1 ? dimension_of(x[1]) : first_long_dimension(x[0])); });
  add("find", 1, 2, kAll, nonzero_places);
  builtins["ndgrid"] = {1, 2, [](Call x) { return grid_of(x[0], x.arguments.back()); }};
  builtins["meshgrid"] = {1, 2, [](Call x) {
                            const List both = grid_of(x.arguments.back(), x[0]);
                            return List{both[1], both[0]};
                          }};
}

}  // namespace rondo::sphere::language
