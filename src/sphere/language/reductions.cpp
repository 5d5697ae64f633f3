#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

#include "base/fail.h"
#include "rondo/math.h"
#include "rondo/scan.h"
#include "sphere/language/budget.h"
#include "sphere/language/builtins.h"
#include "sphere/language/operations.h"

namespace rondo::sphere::language {
namespace {

// An array and the dimension to work along.
struct Lines {
  Value x;
  int dimension;

  int64_t length() const { return x.size(dimension); }
  int64_t count() const { return x.size(1 - dimension); }
  int64_t place(int64_t line, int64_t i) const {
    return dimension == 0 ? line * x.rows() + i : i * x.rows() + line;
  }
  int axis() const { return -1 - dimension; }
  Tensor floats() const { return x.floats(x.device()); }

  // A constant with one element for each line.
  Value totals(const std::function<double(int64_t line)>& total) const {
    const int64_t rows = dimension == 0 ? 1 : count();
    const int64_t columns = dimension == 0 ? count() : 1;
    Budget::count_elements(x.size());
    std::vector<double> y = Value::allocate(rows, columns);
    for (int64_t line = 0; line < count(); ++line) y[line] = total(line);
    return {rows, columns, std::move(y)};
  }

  template <typename F>
  Value folded(double start, F fold) const {
    return totals([&](int64_t line) {
      double total = start;
      for (int64_t i = 0; i < length(); ++i) total = fold(total, x[place(line, i)]);
      return total;
    });
  }
};

// Argument `position`, if there is one, is the dimension or 'all'.
Lines lines_of(const Invocation& call, size_t position) {
  const Value& x = call[0];
  if (position < call.size() && call[position].type() != Value::Type::Text)
    return {x, dimension_of(call[position])};
  if (position < call.size() && call[position].text("the dimension") != "all")
    fail("expected a dimension or 'all'");
  if (position < call.size() || (x.rows() == 0 && x.columns() == 0)) return {x.reshaped(x.size(), 1), 0};
  return {x, first_long_dimension(x)};
}

Value sum_of(const Lines& lines) {
  return lines.x.is_constant() ? lines.folded(0, std::plus())
                               : Value(sum(lines.floats(), lines.axis(), true));
}

Value product_of(const Lines& lines) {
  if (lines.x.is_constant()) return lines.folded(1, std::multiplies());
  return Value(prod(lines.floats(), {lines.axis()}, true));
}

Value mean_of(const Lines& lines) { return sum_of(lines) / static_cast<double>(lines.length()); }

Value any_of(const Lines& lines) {
  return elementwise("logical", summed(elementwise("logical", lines.x), lines.dimension));
}

Value all_of(const Lines& lines) {
  return elementwise("not", summed(elementwise("not", lines.x), lines.dimension));
}

Value variance_of(const Invocation& call) {
  const int64_t weight = call.size() > 1 && call[1].size() > 0 ? call[1].integer("the weight") : 0;
  if (weight != 0 && weight != 1) fail("expected a weight of 0 or 1, but found {}", weight);
  const Lines lines = lines_of(call, 2);
  const Value deviation = lines.x - mean_of(lines);
  const int64_t freedom = lines.length() > 1 ? lines.length() - 1 + weight : lines.length();
  return summed(deviation * deviation, lines.dimension) / static_cast<double>(freedom);
}

// The values and their indices.
List extremes_of(const Lines& lines, bool largest, bool with_indices) {
  if (lines.length() == 0) return {lines.x, lines.x};
  if (!lines.x.is_constant()) {
    const Tensor x = lines.floats();
    if (!with_indices) return {Value(largest ? amax(x, lines.axis(), true) : amin(x, lines.axis(), true))};
    const Extremes found = largest ? max(x, lines.axis(), true) : min(x, lines.axis(), true);
    return {Value(found.values), Value(found.indices.to(DType::F32) + 1)};
  }
  const Value indices = lines.totals([&](int64_t line) {
    int64_t best = 0;
    for (int64_t i = 1; i < lines.length(); ++i) {
      const double x = lines.x[lines.place(line, i)];
      const double record = lines.x[lines.place(line, best)];
      if ((largest ? x > record : x < record) || (std::isnan(record) && !std::isnan(x))) best = i;
    }
    return static_cast<double>(best);
  });
  const auto value = [&](int64_t line) {
    return lines.x[lines.place(line, static_cast<int64_t>(indices[line]))];
  };
  return {lines.totals(value), indices + 1};
}

Builtin extreme_builtin(bool largest) {
  const auto run = [largest](const Invocation& call) {
    if (call.size() == 2) return List{elementwise(largest ? "max" : "min", call[0], call[1])};
    if (call.size() == 3 && call[1].size() > 0) fail("expected [] before the dimension");
    if (call[0].rows() == 0 && call[0].columns() == 0) return List{Value(), Value()};
    return extremes_of(lines_of(call, 2), largest, call.outputs > 1);
  };
  return {1, 3, run, 0b100};
}

// Applies `change` to each line of a constant.
Value with_lines_changed(const Lines& lines, const std::function<void(std::vector<double>&)>& change) {
  std::vector<double> y = Value::allocate(lines.x.rows(), lines.x.columns());
  std::vector<double> one(y.empty() ? 0 : lines.length());
  for (int64_t line = 0; !y.empty() && line < lines.count(); ++line) {
    for (int64_t i = 0; i < lines.length(); ++i) one[i] = lines.x[lines.place(line, i)];
    change(one);
    for (int64_t i = 0; i < lines.length(); ++i) y[lines.place(line, i)] = one[i];
  }
  return {lines.x.rows(), lines.x.columns(), std::move(y)};
}

Value running_sum(const Lines& lines) {
  if (!lines.x.is_constant()) return Value(cumsum(lines.floats(), lines.axis()));
  return with_lines_changed(lines, [](auto& x) { std::partial_sum(x.begin(), x.end(), x.begin()); });
}

Value running_product(const Lines& lines) {
  if (!lines.x.is_constant()) return Value(cumprod(lines.floats(), lines.axis()));
  return with_lines_changed(
      lines, [](auto& x) { std::partial_sum(x.begin(), x.end(), x.begin(), std::multiplies()); });
}

Value sorted_lines(const Lines& lines) {
  lines.x.constant("what is sorted");
  const auto nan_last = [](double a, double b) { return a < b || (!std::isnan(a) && std::isnan(b)); };
  return with_lines_changed(lines, [&](auto& x) { std::ranges::sort(x, nan_last); });
}

Value differences_of(const Invocation& call) {
  if (call.size() > 1 && call[1].size() > 0 && call[1].integer("the order") != 1)
    fail("expected the order 1");
  const auto [x, dimension] = lines_of(call, 2);
  if (x.size(dimension) < 2) return {};
  return sliced(x, dimension, 1, x.size(dimension)) - sliced(x, dimension, 0, x.size(dimension) - 1);
}

Value dot_product(const Invocation& call) {
  const Value& a = call[0];
  const bool vectors = call.size() == 2 && a.is_vector() && call[1].is_vector() && a.size() == call[1].size();
  const Value b = vectors ? call[1].reshaped(a.rows(), a.columns()) : call[1];
  if (a.rows() != b.rows() || a.columns() != b.columns())
    fail("expected arrays of one size, but found {} and {}", a.size_text(), b.size_text());
  return summed(a * b, call.size() > 2 ? dimension_of(call[2]) : first_long_dimension(a));
}

// The 2-norm of magnitudes along the last axis, in one pass. The squares are summed at three scales, and the
// largest that stays below the cap counts.
Tensor length_of(const Tensor& x) {
  constexpr double kCap = 0x1p50, kStep = 0x1p80;
  const auto squares_at = [&](double scale) { return sum(square(minimum(x * scale, kCap)), -1, true); };
  Tensor total = squares_at(1 / kStep);
  Operand unit = kStep;
  for (const double scale : {1.0, kStep}) {
    const Tensor squares = squares_at(scale);
    const Tensor fits = squares < kCap * kCap;
    total = where(fits, squares, total);
    unit = where(fits, 1 / scale, unit);
  }
  return sqrt(total) * unit;
}

Value norm_of(const Invocation& call) {
  const bool named = call.size() > 1 && call[1].type() == Value::Type::Text;
  if (named && call[1].text("the order") != "fro") fail("expected a number or 'fro' as the order");
  if (!named && !call[0].is_vector())
    fail("expected a vector, but found {}; norm(x, 'fro') takes all elements", call[0].size_text());
  const double order = call.size() > 1 && !named ? call[1].number("the order") : 2;
  const Value x = elementwise("abs", call[0].reshaped(call[0].size(), 1));
  if (order == 1 || x.size() == 0) return summed(x, 0);
  if (order == 2 && !x.is_constant()) return Value(length_of(x.floats(x.device())));
  Value extreme = extremes_of({x, 0}, order > 0, false)[0];
  if (std::isinf(order)) return extreme;
  // The powers are of ratios to the element that counts most, so their sum neither overflows nor vanishes.
  const double least =
      x.is_constant() ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  const Value scale = elementwise("min", elementwise("max", extreme, least), 1 / least);
  return scale * elementwise("power", summed(elementwise("power", x / scale, order), 0), 1 / order);
}

}  // namespace

Value summed(const Value& x, int dimension) { return sum_of({x, dimension}); }

void add_reductions(Builtins& builtins) {
  const auto along = [](Value (*function)(const Lines&), uint32_t constants = 0b10) {
    return Builtin{1, 2, one_result([function](const Invocation& x) { return function(lines_of(x, 1)); }),
                   constants};
  };
  builtins["sum"] = along(sum_of);
  builtins["prod"] = along(product_of);
  builtins["mean"] = along(mean_of);
  builtins["any"] = along(any_of);
  builtins["all"] = along(all_of);
  builtins["cumsum"] = along(running_sum);
  builtins["cumprod"] = along(running_product);
  builtins["sort"] = along(sorted_lines, Builtin::kAll);
  builtins["max"] = extreme_builtin(true);
  builtins["min"] = extreme_builtin(false);
  builtins["var"] = {1, 3, one_result(variance_of), 0b110};
  builtins["std"] = {
      1, 3, one_result([](const Invocation& x) { return elementwise("sqrt", variance_of(x)); }), 0b110};
  builtins["diff"] = {1, 3, one_result(differences_of), 0b110};
  builtins["dot"] = {2, 3, one_result(dot_product), 0b100};
  builtins["norm"] = {1, 2, one_result(norm_of), 0b10};
}

}  // namespace rondo::sphere::language
