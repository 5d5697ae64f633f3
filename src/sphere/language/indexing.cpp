#include <algorithm>
#include <numeric>

#include "base/fail.h"
#include "rondo/ops.h"
#include "sphere/language/budget.h"
#include "sphere/language/operations.h"

namespace rondo::sphere::language {
namespace {

using Places = std::vector<int64_t>;

Places places_from(int64_t first, int64_t end) {
  Budget::count_elements(end - first);
  Places places(end - first);
  std::iota(places.begin(), places.end(), first);
  return places;
}

// What a subscript names, counted from 0, on an axis of `size`. It may reach beyond that.
Places places_of(const std::optional<Value>& subscript, int64_t size) {
  if (!subscript) return places_from(0, size);
  if (!subscript->is_constant() && subscript->type() == Value::Type::Logical)
    fail(
        "this mask changes while the model runs, so the result has no fixed size; multiply by the mask "
        "instead");
  const Value& index = subscript->constant("an index");
  Budget::count_elements(index.size());
  Places places;
  for (int64_t i = 0; i < index.size(); ++i) {
    if (index.type() != Value::Type::Logical) {
      places.push_back(whole_number(index[i], "an index") - 1);
      if (places.back() < 0) fail("indices start at 1, but this is {}", index[i]);
    } else if (index[i] != 0) {
      places.push_back(i);
    }
  }
  return places;
}

int64_t extent_of(const Places& places) { return places.empty() ? 0 : std::ranges::max(places) + 1; }

Places places_within(const Value& x, const std::optional<Value>& subscript, int64_t size) {
  Places places = places_of(subscript, size);
  if (extent_of(places) > size)
    fail("expected an index up to {}, but found {}; the array is {}", size, extent_of(places), x.size_text());
  return places;
}

void check_subscript_count(const Subscripts& subscripts) {
  if (subscripts.size() != 1 && subscripts.size() != 2)
    fail("expected one or two subscripts, but found {}", subscripts.size());
}

Tensor index_tensor(const Places& places, const Device& device) {
  return tensor(std::vector<int32_t>(places.begin(), places.end()), {std::ssize(places)}, device);
}

// Evenly spaced places are a view.
Tensor picked_tensor(const Tensor& x, int axis, const Places& places) {
  const int64_t step = places.size() > 1 ? places[1] - places[0] : 1;
  const auto uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step == 0 || std::ranges::adjacent_find(places, uneven) != places.end())
    return index_select(x, axis, index_tensor(places, x.device()));
  if (step > 0) return x.slice(axis, places.front(), places.back() + 1, step);
  return x.slice(axis, places.back(), places.front() + 1, -step).flip(axis);
}

// Where an assignment writes: `places` of an array that has grown to this size.
struct Destination {
  int64_t rows;
  int64_t columns;
  Places places;
};

Destination linear_destination(const Value& x, const std::optional<Value>& subscript, const Value& value) {
  Destination to{x.rows(), x.columns(), places_of(subscript, x.size())};
  if (!value.is_scalar() && value.size() != std::ssize(to.places))
    fail("expected one value or {}, but the right side is {}", to.places.size(), value.size_text());
  const int64_t extent = extent_of(to.places);
  if (extent <= x.size()) return to;
  if (x.rows() > 1 && x.columns() != 1)
    fail("expected an index up to {}, but found {}; the array is {}", x.size(), extent, x.size_text());
  to.rows = x.rows() > 1 ? extent : 1;
  to.columns = x.rows() > 1 ? 1 : extent;
  return to;
}

Destination block_destination(const Value& x, const Subscripts& subscripts, const Value& value) {
  // On [], a colon takes its length from the right side.
  const auto along = [&](int dimension) {
    if (x.rows() > 0 || x.columns() > 0) return places_of(subscripts[dimension], x.size(dimension));
    const std::optional<Value>& other = subscripts[1 - dimension];
    return places_of(subscripts[dimension],
                     other && other->is_scalar() ? value.size() : value.size(dimension));
  };
  const Places rows = along(0);
  const Places columns = along(1);
  const int64_t count = Budget::checked_size(std::ssize(rows), std::ssize(columns));
  const bool both_vectors = value.is_vector() && (rows.size() == 1 || columns.size() == 1);
  if (!value.is_scalar() &&
      (value.size() != count || (!both_vectors && count > 0 && value.rows() != std::ssize(rows)))) {
    fail("expected one value or {}, but the right side is {}",
         Budget::size_text(std::ssize(rows), std::ssize(columns)), value.size_text());
  }
  Destination to{std::max(x.rows(), extent_of(rows)), std::max(x.columns(), extent_of(columns))};
  Budget::checked_size(to.rows, to.columns);
  Budget::count_elements(count + to.rows * (count == 0));
  for (size_t j = 0; count > 0 && j < columns.size(); ++j) {
    for (const int64_t row : rows) to.places.push_back(columns[j] * to.rows + row);
  }
  return to;
}

// A selection rather than a scatter, so that it fuses, has a gradient, and takes a batch on either side.
Value assigned_tensor(const Value& x, const Destination& to, const Value& value, Value::Type type) {
  const Device& device = (x.is_constant() ? value : x).device();
  std::vector<double> written = Value::allocate(to.rows, to.columns);
  for (const int64_t place : to.places) written[place] = 1;

  Tensor incoming = value.reshaped(value.size(), 1).as(type, device);
  if (!value.is_scalar()) {
    Places sources(written.size());
    for (size_t i = 0; i < to.places.size(); ++i) sources[to.places[i]] = static_cast<int64_t>(i);
    incoming = Value(picked_tensor(incoming, -1, sources)).reshaped(to.rows, to.columns).floats(device);
  }
  Tensor kept = zeros({}, DType::F32, device);
  if (x.size() > 0) kept = x.floats(device);
  if (x.size() > 0 && x.size() < std::ssize(written))
    kept = pad(pad(kept, -1, 0, to.rows - x.rows()), -2, 0, to.columns - x.columns());
  const Tensor result = where(Value(to.rows, to.columns, std::move(written)).truths(device), incoming, kept);
  return Value(type == Value::Type::Logical ? result != 0 : result);
}

}  // namespace

Value picked(const Value& x, int dimension, const std::vector<int64_t>& places) {
  const int64_t rows = dimension == 0 ? std::ssize(places) : x.rows();
  const int64_t columns = dimension == 0 ? x.columns() : std::ssize(places);
  if (Budget::checked_size(rows, columns) == 0) return {rows, columns, 0.0, x.type()};
  if (!x.is_constant()) return Value(picked_tensor(x.as(x.type(), x.device()), -1 - dimension, places));
  if (x.is_uniform()) return {rows, columns, x[0], x.type()};
  std::vector<double> y = Value::allocate(rows, columns);
  for (int64_t j = 0; j < columns; ++j) {
    for (int64_t i = 0; i < rows; ++i)
      y[j * rows + i] = dimension == 0 ? x[j * x.rows() + places[i]] : x[places[j] * rows + i];
  }
  return {rows, columns, std::move(y), x.type()};
}

Value sliced(const Value& x, int dimension, int64_t first, int64_t end) {
  return picked(x, dimension, places_from(first, end));
}

Value subscripted(const Value& x, const Subscripts& subscripts) {
  if (subscripts.empty()) return x;
  check_subscript_count(subscripts);
  if (subscripts.size() == 2) {
    const std::optional<Value>& row = subscripts[0];
    const std::optional<Value>& column = subscripts[1];
    const Places rows = row ? places_within(x, row, x.rows()) : Places();
    const Places columns = column ? places_within(x, column, x.columns()) : Places();
    // One element of a large matrix must not cost a whole column.
    if (rows.size() == 1 && columns.size() == 1)
      return picked(x.reshaped(x.size(), 1), 0, {columns[0] * x.rows() + rows[0]});
    const Value narrowed = column ? picked(x, 1, columns) : x;
    return row ? picked(narrowed, 0, rows) : narrowed;
  }

  Value flat = x.reshaped(x.size(), 1);
  if (!subscripts[0]) return flat;
  const Value& index = *subscripts[0];
  flat = picked(flat, 0, places_within(x, index, x.size()));
  // A vector keeps its direction. Otherwise the result has the shape of the index.
  const bool is_mask = index.type() == Value::Type::Logical;
  if (x.is_vector() && !x.is_scalar() && (is_mask || index.is_vector()))
    return x.rows() == 1 ? flat.reshaped(1, flat.size()) : flat;
  if (is_mask)
    return index.rows() == 1 ? flat.reshaped(index.is_scalar() ? flat.size() : 1, flat.size()) : flat;
  return flat.reshaped(index.rows(), index.columns());
}

void assign(Value& x, const Subscripts& subscripts, const Value& value) {
  check_subscript_count(subscripts);
  // A mask stays one, whatever it is given.
  const bool keeps_type = x.type() == value.type() || x.type() == Value::Type::Logical;
  const Value::Type type = x.size() == 0 ? value.type() : keeps_type ? x.type() : Value::Type::Number;
  const std::optional<Value>& mask = subscripts[0];
  if (subscripts.size() == 1 && mask && !mask->is_constant() && mask->type() == Value::Type::Logical) {
    if (mask->size() != x.size() || !value.is_scalar()) {
      fail(
          "a mask that changes while the model runs needs the array's size and one value, but the array is "
          "{}, the mask {} and the value {}",
          x.size_text(), mask->size_text(), value.size_text());
    }
    const Device& device = mask->device();
    x = Value(where(mask->reshaped(x.rows(), x.columns()).truths(device), value.as(type, device),
                    x.as(type, device)));
    return;
  }

  const Destination to = subscripts.size() == 1 ? linear_destination(x, subscripts[0], value)
                                                : block_destination(x, subscripts, value);
  if (to.places.empty()) return;
  if (!x.is_constant() || !value.is_constant()) {
    x = assigned_tensor(x, to, value, type);
    return;
  }
  const std::span<double> elements = x.edit(to.rows, to.columns, type);
  for (int64_t i = 0; i < std::ssize(to.places); ++i) {
    const double element = value[value.is_scalar() ? 0 : i];
    elements[to.places[i]] = type == Value::Type::Logical ? element != 0 : element;
  }
}

void erase(Value& x, const Subscripts& subscripts) {
  check_subscript_count(subscripts);
  const bool linear = subscripts.size() == 1;
  if (linear ? !x.is_vector() : subscripts[0] && subscripts[1])
    fail("expected whole rows or columns to delete from {}", x.size_text());
  const int dimension = linear ? (x.rows() == 1 ? 1 : 0) : (subscripts[1] ? 1 : 0);
  Places kept = places_from(0, x.size(dimension));
  for (const int64_t place : places_within(x, subscripts[linear ? 0 : dimension], x.size(dimension)))
    kept[place] = -1;
  std::erase(kept, -1);
  x = picked(x, dimension, kept);
}

}  // namespace rondo::sphere::language
