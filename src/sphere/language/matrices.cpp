#include <cmath>
#include <limits>

#include "base/fail.h"
#include "rondo/math.h"
#include "sphere/language/budget.h"
#include "sphere/language/builtins.h"
#include "sphere/language/operations.h"

namespace rondo::sphere::language {
namespace {

Value identity_matrix(int64_t rows, int64_t columns) {
  std::vector<double> elements = Value::allocate(rows, columns);
  for (int64_t i = 0; i < std::min(rows, columns); ++i) elements[i * rows + i] = 1;
  return {rows, columns, std::move(elements)};
}

Value matrix_product(const Value& a, const Value& b) {
  if (a.is_scalar() || b.is_scalar()) return a * b;
  const int64_t inner = a.columns();
  if (inner != b.rows()) {
    fail("a matrix product needs inner sizes that match, but found {} and {}; '.*' multiplies elements",
         a.size_text(), b.size_text());
  }
  const int64_t size = Budget::checked_size(a.rows(), b.columns());
  if (size == 0 || inner == 0) return {a.rows(), b.columns(), 0.0};

  if (a.is_constant() && b.is_constant()) {
    Budget::count_elements(size * (inner / 8));
    std::vector<double> c = Value::allocate(a.rows(), b.columns());
    for (int64_t j = 0; j < b.columns(); ++j) {
      for (int64_t k = 0; k < inner; ++k) {
        for (int64_t i = 0; i < a.rows(); ++i) c[j * a.rows() + i] += a[k * a.rows() + i] * b[j * inner + k];
      }
    }
    return {a.rows(), b.columns(), std::move(c)};
  }

  // A few terms, as in a rotation, and a single sum are work that fuses with what is around it.
  constexpr int64_t kMostTerms = 4;
  if (inner <= kMostTerms) {
    const auto term = [&](int64_t k) { return sliced(a, 1, k, k + 1) * sliced(b, 0, k, k + 1); };
    Value sum = term(0);
    for (int64_t k = 1; k < inner; ++k) sum = sum + term(k);
    return sum;
  }
  if (size == 1) return summed(transposed(a) * b, 0);
  const Device& device = (a.is_constant() ? b : a).device();
  return Value(matmul(b.floats(device), a.floats(device)));
}

// a \ b, in the least-squares sense. Modified Gram-Schmidt on [a, b] is stable without pivots, so it has no
// branch and serves tensors too.
Value solved(const Value& a, const Value& b) {
  if (a.is_scalar()) return b / a;
  if (a.rows() != b.rows() || a.rows() < a.columns()) {
    fail(
        "expected a system with at least as many equations as unknowns, and a right side for each, but found "
        "{} and {}; './' divides elements",
        a.size_text(), b.size_text());
  }
  const int64_t unknowns = a.columns();
  const Value squares = summed(a * a, 0);
  Value rest = concatenated(List{a, b}, 1);
  List triangle;  // Its rows, right of the unit diagonal.
  for (int64_t j = 0; j < unknowns; ++j) {
    const Value q = sliced(rest, 1, 0, 1);
    rest = sliced(rest, 1, 1, rest.columns());
    const Value square = summed(q * q, 0);
    const double noise = 4 * static_cast<double>(unknowns) * std::numeric_limits<double>::epsilon();
    if (a.is_constant() && square.is_constant() && square[0] <= noise * noise * squares[j])
      fail("the matrix is singular");
    triangle.push_back(summed(q * rest, 0) / square);
    rest = rest - q * triangle.back();
  }
  Value x(0, b.columns(), 0.0);
  for (int64_t j = unknowns - 1; j >= 0; --j) {
    const Value& row = triangle[j];
    const Value known = matrix_product(sliced(row, 1, 0, x.rows()), x);
    x = concatenated(List{sliced(row, 1, x.rows(), row.columns()) - known, x}, 0);
  }
  return x;
}

// A constant matrix is inverted once, in f64.
Value left_quotient(const Value& a, const Value& b) {
  if (a.is_constant() && !b.is_constant() && !a.is_scalar() && a.rows() == a.columns() &&
      a.rows() == b.rows())
    return matrix_product(solved(a, identity_matrix(a.rows(), a.rows())), b);
  return solved(a, b);
}

Value right_quotient(const Invocation& call) {
  const Value& a = call[0];
  const Value& b = call[1];
  if (b.is_scalar()) return a / b;
  // MATLAB would give a matrix of npts x npts for two fields, and one of 2 x 2 for two spectra.
  const bool is_spectrum =
      b.rows() == 2 && b.columns() == call.context.grid.nlm() && call.context.model != nullptr;
  if (a.columns() != b.columns() || b.columns() < b.rows() || is_spectrum)
    fail("cannot divide {} by the matrix {}; './' divides elements", a.size_text(), b.size_text());
  return transposed(left_quotient(transposed(b), transposed(a)));
}

Value inverse_matrix(const Value& a) {
  if (a.rows() != a.columns()) fail("expected a square matrix, but found {}", a.size_text());
  return solved(a, identity_matrix(a.rows(), a.rows()));
}

Value matrix_power(const Value& a, const Value& exponent) {
  if (a.is_scalar() && exponent.is_scalar()) return elementwise("power", a, exponent);
  if (a.rows() != a.columns() || !exponent.is_scalar()) {
    fail("'^' needs a square matrix and a scalar, but found {} and {}; '.^' raises elements", a.size_text(),
         exponent.size_text());
  }
  const int64_t count = exponent.integer("the power of a matrix");
  if (count == 0) return identity_matrix(a.rows(), a.rows());
  return repeated_product(count < 0 ? inverse_matrix(a) : a, std::abs(count), matrix_product);
}

Value diagonal_of(const Value& x) {
  if (x.is_vector()) {
    Value square(x.size(), x.size(), 0.0);
    assign(square, {elementwise("logical", identity_matrix(x.size(), x.size()))}, x);
    return square;
  }
  std::vector<int64_t> places;
  for (int64_t i = 0; i < std::min(x.rows(), x.columns()); ++i) places.push_back(i * x.rows() + i);
  return picked(x.reshaped(x.size(), 1), 0, places);
}

Value cross_product(const Invocation& call) {
  const Value& a = call[0];
  const Value& b = call[1];
  const int dimension = call.size() > 2 ? dimension_of(call[2]) : a.rows() == 3 ? 0 : 1;
  if (a.rows() != b.rows() || a.columns() != b.columns() || a.size(dimension) != 3)
    fail("expected two arrays of one size with a side of 3, but found {} and {}", a.size_text(),
         b.size_text());
  const auto next = [&](const Value& x) { return picked(x, dimension, {1, 2, 0}); };
  return next(a * next(b) - next(a) * b);
}

}  // namespace

Value transposed(const Value& x) {
  if (x.is_vector() || (x.is_constant() && x.is_uniform())) return x.reshaped(x.columns(), x.rows());
  if (!x.is_constant()) return Value(x.as(x.type(), x.device()).transpose(-1, -2));
  std::vector<double> y = Value::allocate(x.columns(), x.rows());
  for (int64_t i = 0; i < x.size(); ++i) y[i % x.rows() * x.columns() + i / x.rows()] = x[i];
  return {x.columns(), x.rows(), std::move(y), x.type()};
}

void add_matrices(Builtins& builtins) {
  const auto of_one = [](Value (*function)(const Value&)) {
    return Builtin{1, 1, one_result([function](const Invocation& x) { return function(x[0]); })};
  };
  const auto of_two = [](Value (*function)(const Value&, const Value&)) {
    return Builtin{2, 2, one_result([function](const Invocation& x) { return function(x[0], x[1]); })};
  };
  builtins["mtimes"] = of_two(matrix_product);
  builtins["mldivide"] = of_two(left_quotient);
  builtins["mrdivide"] = {2, 2, one_result(right_quotient)};
  builtins["mpower"] = of_two(matrix_power);
  builtins["transpose"] = of_one(transposed);
  builtins["inv"] = of_one(inverse_matrix);
  builtins["diag"] = of_one(diagonal_of);
  builtins["cross"] = {2, 3, one_result(cross_product), 0b100};
  const auto eye = [](const Invocation& call) {
    const auto [rows, columns] = requested_size(call.arguments);
    return identity_matrix(rows, columns);
  };
  builtins["eye"] = {0, 2, one_result(eye), Builtin::kAll};
}

}  // namespace rondo::sphere::language
