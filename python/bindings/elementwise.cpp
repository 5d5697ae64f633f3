// Element-wise operations whose signatures are PyTorch's as they stand: functions, methods and in-place
// forms.
#include <cmath>

#include "base/fail.h"
#include "bindings/binding.h"
#include "rondo/math.h"

namespace rondo::python {
namespace {

using SelfTensor = nb::pointer_and_handle<TensorObject>;
using SameTensor = nb::typed<nb::handle, Tensor>;

template <typename Function>
struct Named {
  const char* name;
  Function* function;
};

// clang-format off
constexpr Named<Tensor(const Tensor&)> kUnaryOperations[] = {
    {"abs", abs}, {"acos", acos}, {"asin", asin}, {"atan", atan}, {"bitwise_not", rondo::operator~},
    {"ceil", ceil}, {"cos", cos}, {"cosh", cosh}, {"erf", erf}, {"exp", exp}, {"exp2", exp2},
    {"expm1", expm1}, {"floor", floor}, {"log", log}, {"log10", log10}, {"log1p", log1p}, {"log2", log2},
    {"logical_not", logical_not}, {"neg", rondo::operator-}, {"reciprocal", reciprocal}, {"relu", relu},
    {"rsqrt", rsqrt}, {"sigmoid", sigmoid}, {"sign", sign}, {"sin", sin}, {"sinh", sinh}, {"sqrt", sqrt},
    {"square", square}, {"tan", tan}, {"tanh", tanh}, {"trunc", trunc},
};

constexpr Named<Tensor(const Tensor&)> kPredicates[] = {
    {"isfinite", isfinite}, {"isinf", isinf}, {"isnan", isnan},
};

constexpr Named<Tensor(const Operand&, const Operand&)> kBinaryOperations[] = {
    {"atan2", atan2}, {"bitwise_and", rondo::operator&}, {"bitwise_left_shift", rondo::operator<<},
    {"bitwise_or", rondo::operator|}, {"bitwise_right_shift", rondo::operator>>},
    {"bitwise_xor", rondo::operator^}, {"eq", rondo::operator==}, {"floor_divide", floor_divide},
    {"fmod", fmod}, {"ge", rondo::operator>=}, {"gt", rondo::operator>}, {"le", rondo::operator<=},
    {"lt", rondo::operator<}, {"maximum", maximum}, {"minimum", minimum}, {"mul", rondo::operator*},
    {"ne", rondo::operator!=}, {"pow", power}, {"remainder", remainder},
};
// clang-format on

constexpr Named<Tensor(const Tensor&, const Tensor&)> kTensorPairOperations[] = {
    {"logaddexp", logaddexp},
    {"logical_and", logical_and},
    {"logical_or", logical_or},
    {"logical_xor", logical_xor},
};

// Like PyTorch's, this scales in f32, so 10^decimals and its product with x may overflow.
Tensor round_to_decimals(const Tensor& x, int decimals) {
  if (decimals == 0) return round(x);
  if (!is_float(x.dtype())) fail("round: with decimals, expected floats, got {}", name(x.dtype()));
  const Tensor wide = x.to(DType::F32);
  const double unit = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return (decimals > 0 ? round(wide * unit) / unit : round(wide / unit) * unit).to(x.dtype());
}

// Ends the in-place form of `op`.
SameTensor store_result(std::string_view op, const SelfTensor& self, const Tensor& result) {
  const Tensor& x = *self.p;
  if (result.shape() != x.shape() || (is_float(result.dtype()) && !is_float(x.dtype())) ||
      (x.dtype() == DType::Bool && result.dtype() != DType::Bool)) {
    fail("{}_: the result is {} {}, which {} {} cannot hold", op, name(result.dtype()),
         to_string(result.shape()), name(x.dtype()), to_string(x.shape()));
  }
  x.copy_(result);
  return SameTensor(self.h);
}

}  // namespace

RONDO_BINDINGS(elementwise, m) {
  auto type = nb::borrow<nb::class_<TensorObject>>(nb::type<TensorObject>());
  const auto in_place = [](const char* name) { return std::string(name) + "_"; };
  const auto define_unary = [&](const auto& op) {
    m.def(op.name, op.function, "input"_a);
    type.def(op.name, op.function);
  };

  for (const auto& op : kPredicates) define_unary(op);
  for (const auto& op : kUnaryOperations) {
    define_unary(op);
    type.def(in_place(op.name).c_str(), [op](SelfTensor x) {
      enter_runtime();
      return store_result(op.name, x, op.function(*x.p));
    });
  }
  m.def("round", &round_to_decimals, "input"_a, nb::kw_only(), "decimals"_a = 0);
  type.def("round", &round_to_decimals, nb::kw_only(), "decimals"_a = 0);
  type.def(
      "round_",
      [](SelfTensor x, int decimals) {
        enter_runtime();
        return store_result("round", x, round_to_decimals(*x.p, decimals));
      },
      nb::kw_only(), "decimals"_a = 0);
  for (const auto& op : kBinaryOperations) {
    const nb::arg other(op.function == power ? "exponent" : "other");
    m.def(op.name, op.function, "input"_a, other);
    type.def(op.name, op.function, other);
    type.def(
        in_place(op.name).c_str(),
        [op](SelfTensor x, const Operand& y) { return store_result(op.name, x, op.function(*x.p, y)); },
        other);
  }
  for (const auto& op : kTensorPairOperations) {
    m.def(op.name, op.function, "input"_a, "other"_a);
    type.def(op.name, op.function, "other"_a);
  }
  type.def("_store", [](SelfTensor x, const std::string& op, const Tensor& result) {
    return store_result(op, x, result);
  });
}

}  // namespace rondo::python
