#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "base/fail.h"
#include "rondo/math.h"
#include "sphere/language/budget.h"
#include "sphere/language/builtins.h"
#include "sphere/language/operations.h"
#include "tensor/math/float_parts.h"
#include "tensor/operands.h"

namespace rondo::sphere::language {
namespace {

enum class Gives : uint8_t {
  Number,
  Logical,
  RealOrComplex,  // Where the host gives a NaN of its own, MATLAB's result is complex.
};

struct Unary {
  double (*host)(double);
  Tensor (*device)(const Tensor&);  // Null for a function of constants alone.
  Gives gives = Gives::Number;
};

struct Binary {
  double (*host)(double, double);
  Tensor (*device)(const Operand&, const Operand&);
  Gives gives = Gives::Number;
};

constexpr double kDegree = std::numbers::pi / 180;

// One generic lambda becomes both functions.
template <typename F>
Unary unary_of(F function, Gives gives = Gives::Number) {
  return {[](double x) -> double { return F{}(x); }, function, gives};
}

template <typename F>
Binary binary_of(F function, Gives gives = Gives::Number) {
  return {[](double a, double b) -> double { return F{}(a, b); }, function, gives};
}

// Keeps the digits of a small x and the slope at 0, and no square overflows.
Tensor device_asinh(const Tensor& x) {
  const Tensor signs = where(x < 0, -1.0, 1.0);
  const Tensor size = x * signs, capped = minimum(size, 1e9);
  return signs * log1p(size * (1 + capped / (1 + sqrt(1 + capped * capped))));
}

// Exact at the multiples of 90, as in MATLAB.
double host_sind(double degrees) {
  const double angle = std::remainder(degrees, 360);
  return std::sin((std::abs(angle) > 90 ? std::copysign(180, angle) - angle : angle) * kDegree);
}

double host_cosd(double degrees) { return host_sind(90 - std::abs(std::remainder(degrees, 360))); }

const std::map<std::string_view, Unary>& unary_functions() {
  using std::abs, std::acos, std::asin, std::atan, std::ceil, std::cos, std::cosh, std::erf, std::exp,
      std::expm1, std::floor, std::isfinite, std::isinf, std::isnan, std::log, std::log10, std::log1p,
      std::log2, std::sin, std::sinh, std::sqrt, std::tan, std::tanh, std::trunc;
  constexpr Gives kReal = Gives::RealOrComplex;
  const auto same = [](const auto& x) { return x; };
  static const std::map<std::string_view, Unary> functions = {
      {"uplus", unary_of(same)},
      {"double", unary_of(same)},
      {"real", unary_of(same)},
      {"conj", unary_of(same)},
      {"single", {[](double x) -> double { return static_cast<float>(x); }, same}},
      {"uminus", unary_of([](const auto& x) { return -x; })},
      {"not", unary_of([](const auto& x) { return x == 0; }, Gives::Logical)},
      {"logical", unary_of([](const auto& x) { return x != 0; }, Gives::Logical)},
      {"isnan", unary_of([](const auto& x) { return isnan(x); }, Gives::Logical)},
      {"isinf", unary_of([](const auto& x) { return isinf(x); }, Gives::Logical)},
      {"isfinite", unary_of([](const auto& x) { return isfinite(x); }, Gives::Logical)},
      {"abs", unary_of([](const auto& x) { return abs(x); })},
      {"sign", {[](double x) { return x > 0   ? 1
                                      : x < 0 ? -1
                                              : x; }, rondo::sign}},
      {"floor", unary_of([](const auto& x) { return floor(x); })},
      {"ceil", unary_of([](const auto& x) { return ceil(x); })},
      {"fix", unary_of([](const auto& x) { return trunc(x); })},
      // Halves go away from zero.
      {"round",
       {[](double x) { return std::round(x); },
        [](const Tensor& x) { return where(abs(x - trunc(x)) == 0.5, trunc(x) + sign(x), round(x)); }}},
      {"exp", unary_of([](const auto& x) { return exp(x); })},
      {"expm1", unary_of([](const auto& x) { return expm1(x); })},
      {"sqrt", unary_of([](const auto& x) { return sqrt(x); }, kReal)},
      {"log", unary_of([](const auto& x) { return log(x); }, kReal)},
      {"log2", unary_of([](const auto& x) { return log2(x); }, kReal)},
      {"log10", unary_of([](const auto& x) { return log10(x); }, kReal)},
      {"log1p", unary_of([](const auto& x) { return log1p(x); }, kReal)},
      {"sin", unary_of([](const auto& x) { return sin(x); })},
      {"cos", unary_of([](const auto& x) { return cos(x); })},
      {"tan", unary_of([](const auto& x) { return tan(x); })},
      {"sind", {host_sind, [](const Tensor& x) { return sin(x * kDegree); }}},
      {"cosd", {host_cosd, [](const Tensor& x) { return cos(x * kDegree); }}},
      {"sec", unary_of([](const auto& x) { return 1 / cos(x); })},
      {"csc", unary_of([](const auto& x) { return 1 / sin(x); })},
      {"cot", unary_of([](const auto& x) { return 1 / tan(x); })},
      {"asin", unary_of([](const auto& x) { return asin(x); }, kReal)},
      {"acos", unary_of([](const auto& x) { return acos(x); }, kReal)},
      {"atan", unary_of([](const auto& x) { return atan(x); })},
      {"sinh", unary_of([](const auto& x) { return sinh(x); })},
      {"cosh", unary_of([](const auto& x) { return cosh(x); })},
      {"tanh", unary_of([](const auto& x) { return tanh(x); })},
      {"sech", unary_of([](const auto& x) { return 1 / cosh(x); })},
      {"asinh", {[](double x) { return std::asinh(x); }, device_asinh}},
      {"acosh", unary_of([](const auto& x) { return log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)); }, kReal)},
      {"atanh", unary_of([](const auto& x) { return (log1p(x) - log1p(-x)) / 2; }, kReal)},
      {"erf", unary_of([](const auto& x) { return erf(x); })},
      {"deg2rad", unary_of([](const auto& x) { return x * kDegree; })},
      {"rad2deg", unary_of([](const auto& x) { return x / kDegree; })},
      {"gamma", {[](double x) { return std::tgamma(x); }, nullptr}},
      {"factorial",
       {[](double x) {
          if (whole_number(x, "the argument") < 0) fail("the argument must not be negative");
          return std::round(std::tgamma(x + 1));
        },
        nullptr}},
  };
  return functions;
}

// Has the sign of b. As in MATLAB, a multiple of a fraction leaves nothing despite rounding: mod(0.3, 0.1).
double host_mod(double a, double b) {
  if (b == 0) return a;
  const double quotient = a / b;
  const double slack = std::numeric_limits<double>::epsilon() * std::abs(quotient);
  if (b != std::floor(b) && std::abs(quotient - std::round(quotient)) <= slack) return 0;
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Tensor device_mod(const Operand& a, const Operand& b) {
  if (b.is_number()) return b.number() == 0 ? a.tensor() : remainder(a, b);
  return where(b == 0, a, remainder(a, b));
}

Tensor device_power(const Operand& base, const Operand& exponent) {
  constexpr double kMostFactors = 64;
  const double count = std::abs(exponent.number());
  if (!exponent.is_number() || count != std::floor(count) || count > kMostFactors)
    return power(base, exponent);
  if (count == 0) return ones_like(base.tensor());
  const Tensor product = repeated_product(base.tensor(), static_cast<int64_t>(count),
                                          [](const Tensor& a, const Tensor& b) { return a * b; });
  return exponent.number() < 0 ? 1 / product : product;
}

// Of two operands, one is a tensor.
Tensor is_true(const Operand& x, const Operand& other) {
  return x.is_number() ? full({}, x.number() != 0, DType::Bool, other.tensor().device()) : x != 0;
}

Tensor device_hypot(const Operand& a, const Operand& b) {
  const Device device = (a.is_number() ? b : a).tensor().device();
  return hypotenuse(tensor_from(a, DType::F32, device), tensor_from(b, DType::F32, device));
}

const std::map<std::string_view, Binary>& binary_functions() {
  using std::atan2;
  using Side = const Operand&;
  constexpr Gives kLogical = Gives::Logical;
  static const std::map<std::string_view, Binary> functions = {
      {"plus", binary_of([](const auto& a, const auto& b) { return a + b; })},
      {"minus", binary_of([](const auto& a, const auto& b) { return a - b; })},
      {"times", binary_of([](const auto& a, const auto& b) { return a * b; })},
      {"rdivide", binary_of([](const auto& a, const auto& b) { return a / b; })},
      {"ldivide", binary_of([](const auto& a, const auto& b) { return b / a; })},
      {"atan2", binary_of([](const auto& a, const auto& b) { return atan2(a, b); })},
      {"eq", binary_of([](const auto& a, const auto& b) { return a == b; }, kLogical)},
      {"ne", binary_of([](const auto& a, const auto& b) { return a != b; }, kLogical)},
      {"lt", binary_of([](const auto& a, const auto& b) { return a < b; }, kLogical)},
      {"le", binary_of([](const auto& a, const auto& b) { return a <= b; }, kLogical)},
      {"gt", binary_of([](const auto& a, const auto& b) { return a > b; }, kLogical)},
      {"ge", binary_of([](const auto& a, const auto& b) { return a >= b; }, kLogical)},
      {"and",
       {[](double a, double b) -> double { return a != 0 && b != 0; },
        [](Side a, Side b) { return is_true(a, b) & is_true(b, a); }, kLogical}},
      {"or",
       {[](double a, double b) -> double { return a != 0 || b != 0; },
        [](Side a, Side b) { return is_true(a, b) | is_true(b, a); }, kLogical}},
      {"xor",
       {[](double a, double b) -> double { return (a != 0) != (b != 0); },
        [](Side a, Side b) { return is_true(a, b) ^ is_true(b, a); }, kLogical}},
      {"power", {[](double a, double b) { return std::pow(a, b); }, device_power, Gives::RealOrComplex}},
      {"mod", {host_mod, device_mod}},
      {"rem",
       {[](double a, double b) {
          return b == 0 ? std::nan("") : std::copysign(host_mod(std::abs(a), std::abs(b)), a);
        },
        rondo::fmod}},
      {"hypot", {[](double a, double b) { return std::hypot(a, b); }, device_hypot}},
      // On a device these pass a NaN on, so that a blow-up shows.
      {"max", {[](double a, double b) { return std::fmax(a, b); }, rondo::maximum}},
      {"min", {[](double a, double b) { return std::fmin(a, b); }, rondo::minimum}},
  };
  return functions;
}

// By Horner's rule. The highest power's coefficient comes first.
Value polynomial_at(const Invocation& call) {
  const Value& x = call[1];
  if (call[0].size() == 0) return {x.rows(), x.columns(), 0.0};
  if (!call[0].is_vector()) fail("expected a vector of coefficients, but found {}", call[0].size_text());
  const Value coefficients = call[0].reshaped(call[0].size(), 1);
  Value sum = sliced(coefficients, 0, 0, 1);
  if (coefficients.size() == 1) return sum + Value(x.rows(), x.columns(), 0.0);
  for (int64_t i = 1; i < coefficients.size(); ++i) sum = sum * x + sliced(coefficients, 0, i, i + 1);
  return sum;
}

Value::Type type_given(Gives gives) {
  return gives == Gives::Logical ? Value::Type::Logical : Value::Type::Number;
}

}  // namespace

Value elementwise(std::string_view function, const Value& x) {
  const Unary& f = unary_functions().at(function);
  if (!x.is_constant() && f.device != nullptr) return Value(f.device(x.floats(x.device())));
  x.constant("the argument");
  const auto at = [&](int64_t i) {
    const double y = f.host(x[i]);
    if (f.gives == Gives::RealOrComplex && std::isnan(y) && !std::isnan(x[i]))
      fail("the result for {} is complex, and complex values are not supported", x[i]);
    return y;
  };
  if (x.is_uniform() && x.size() > 0) return {x.rows(), x.columns(), at(0), type_given(f.gives)};
  std::vector<double> y = Value::allocate(x.rows(), x.columns());
  for (int64_t i = 0; i < x.size(); ++i) y[i] = at(i);
  return {x.rows(), x.columns(), std::move(y), type_given(f.gives)};
}

Value elementwise(std::string_view function, const Value& a, const Value& b) {
  const Binary& f = binary_functions().at(function);
  const auto expanded = [&](int dimension) {
    if (a.size(dimension) != b.size(dimension) && a.size(dimension) != 1 && b.size(dimension) != 1)
      fail("expected sizes that match, but found {} and {}", a.size_text(), b.size_text());
    return a.size(dimension) == 1 ? b.size(dimension) : a.size(dimension);
  };
  const int64_t rows = expanded(0);
  const int64_t columns = expanded(1);
  const Value::Type type = type_given(f.gives);
  if (Budget::checked_size(rows, columns) == 0) return {rows, columns, 0.0, type};
  if (!a.is_constant() || !b.is_constant()) {
    const Device& device = (a.is_constant() ? b : a).device();
    return Value(f.device(a.operand(device), b.operand(device)));
  }

  const auto at = [&](int64_t row, int64_t column) {
    const double x = a[(a.columns() == 1 ? 0 : column * a.rows()) + (a.rows() == 1 ? 0 : row)];
    const double y = b[(b.columns() == 1 ? 0 : column * b.rows()) + (b.rows() == 1 ? 0 : row)];
    const double z = f.host(x, y);
    if (f.gives == Gives::RealOrComplex && std::isnan(z) && !std::isnan(x) && !std::isnan(y))
      fail("the result for {} and {} is complex, and complex values are not supported", x, y);
    return z;
  };
  if (a.is_uniform() && b.is_uniform()) return {rows, columns, at(0, 0), type};
  std::vector<double> z = Value::allocate(rows, columns);
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) z[column * rows + row] = at(row, column);
  }
  return {rows, columns, std::move(z), type};
}

void add_elementwise(Builtins& builtins) {
  for (const auto& entry : unary_functions()) {
    const auto run = [name = entry.first](const Invocation& x) { return elementwise(name, x[0]); };
    builtins[entry.first] = {1, 1, one_result(run), entry.second.device == nullptr ? Builtin::kAll : 0};
  }
  // The reductions replace max and min.
  for (const auto& entry : binary_functions()) {
    const auto run = [name = entry.first](const Invocation& x) { return elementwise(name, x[0], x[1]); };
    builtins[entry.first] = {2, 2, one_result(run)};
  }
  const auto heaviside = [](const Invocation& x) { return (elementwise("sign", x[0]) + 1.0) / 2.0; };
  builtins["heaviside"] = {1, 1, one_result(heaviside)};
  builtins["polyval"] = {2, 2, one_result(polynomial_at)};
}

}  // namespace rondo::sphere::language
