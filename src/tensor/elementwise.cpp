#include <numbers>
#include <utility>

#include "base/fail.h"
#include "plan/expr.h"
#include "rondo/ops.h"
#include "tensor/access.h"

namespace rondo {
namespace {

using graph::NodePtr;

// The types that an operation computes in.
enum class Domain : uint8_t {
  Floats,   // Others are converted to f32.
  Numbers,  // Bool is converted to i32.
  Integers,
  Bits,  // Integers and bool.
};

DType in_domain(std::string_view op, Domain domain, DType type) {
  if (is_quantized(type)) return DType::F32;  // Refused when its values are asked for.
  if (domain == Domain::Floats) return is_float(type) ? type : DType::F32;
  if (domain == Domain::Numbers) return type == DType::Bool ? DType::I32 : type;
  if (is_float(type) || (type == DType::Bool && domain == Domain::Integers)) {
    fail("{}: expected integers{}, got {}", op, domain == Domain::Bits ? " or bool" : "", name(type));
  }
  return type;
}

DType common_type(std::string_view op, const Operand& a, const Operand& b) {
  if (a.is_number() == b.is_number()) return promote(op, a.dtype(), b.dtype());
  const auto kind = [](DType type) { return type == DType::Bool ? 0 : is_integer(type) ? 1 : 2; };
  const DType number = a.is_number() ? a.dtype() : b.dtype();
  const DType tensor = a.is_number() ? b.dtype() : a.dtype();
  return kind(number) > kind(tensor) ? number : tensor;
}

// The shape and device of a result.
struct Frame {
  Frame(std::string_view op, std::initializer_list<const Operand*> operands) {
    for (const Operand* operand : operands) {
      if (operand->is_number()) continue;
      if (first == nullptr) first = &operand->tensor();
      check_same_device(op, *first, operand->tensor());
      shape = broadcast_shapes(op, shape, operand->tensor().shape());
    }
    if (first == nullptr) fail("{}: expected a tensor among the arguments", op);
  }

  Tensor result(NodePtr node, DType type) const {
    return tensor_of(graph::cast(std::move(node), type), first->device());
  }

  const Tensor* first = nullptr;
  Shape shape;
};

// x as `type`, in the form that expressions hold it. A number is not rounded to a narrow type first.
NodePtr held(std::string_view op, const Operand& x, DType type, const Shape& shape) {
  if (x.is_number()) return operand_node(op, x, held_type(type), shape);
  return graph::cast(operand_node(op, x, type, shape), held_type(type));
}

Tensor unary(std::string_view op, Op code, Domain domain, const Tensor& x) {
  const DType type = in_domain(op, domain, x.dtype());
  return tensor_of(graph::cast(graph::apply(code, {held(op, x, type, x.shape())}), type), x.device());
}

Tensor binary(std::string_view op, Op code, Domain domain, const Operand& a, const Operand& b) {
  const Frame frame(op, {&a, &b});
  const DType type = in_domain(op, domain, common_type(op, a, b));
  return frame.result(graph::apply(code, {held(op, a, type, frame.shape), held(op, b, type, frame.shape)}),
                      type);
}

// For bool, `logical` takes the place of `code`.
Tensor arithmetic(std::string_view op, Op code, Op logical, const Operand& a, const Operand& b) {
  if (a.dtype() == DType::Bool && b.dtype() == DType::Bool) return binary(op, logical, Domain::Bits, a, b);
  return binary(op, code, Domain::Numbers, a, b);
}

Tensor compare(std::string_view op, Op code, const Operand& a, const Operand& b, bool swapped = false) {
  const Frame frame(op, {&a, &b});
  const DType type = in_domain(op, Domain::Numbers, common_type(op, a, b));
  // A number is rounded as a narrow float is, so that a tensor filled with 0.1 equals 0.1.
  const auto side = [&](const Operand& x) {
    return graph::cast(operand_node(op, x, is_float(type) ? type : held_type(type), frame.shape),
                       held_type(type));
  };
  return frame.result(graph::apply(code, {side(swapped ? b : a), side(swapped ? a : b)}), DType::Bool);
}

// function(x), computed in f32 and rounded once.
template <typename Function>
Tensor in_f32(const Tensor& x, const Function& function) {
  return function(x.to(DType::F32)).to(is_float(x.dtype()) ? x.dtype() : DType::F32);
}

}  // namespace

Tensor operator-(const Tensor& x) { return unary("neg", Op::Neg, Domain::Numbers, x); }
Tensor operator~(const Tensor& x) { return unary("not", Op::Not, Domain::Bits, x); }
Tensor abs(const Tensor& x) {
  const bool is_unsigned = held_type(x.dtype()) == DType::U32 || x.dtype() == DType::Bool;
  return is_unsigned ? x.clone() : unary("abs", Op::Abs, Domain::Numbers, x);
}
Tensor exp(const Tensor& x) { return unary("exp", Op::Exp, Domain::Floats, x); }
Tensor log(const Tensor& x) { return unary("log", Op::Log, Domain::Floats, x); }
Tensor sqrt(const Tensor& x) { return unary("sqrt", Op::Sqrt, Domain::Floats, x); }
Tensor rsqrt(const Tensor& x) { return unary("rsqrt", Op::Rsqrt, Domain::Floats, x); }
Tensor sin(const Tensor& x) { return unary("sin", Op::Sin, Domain::Floats, x); }
Tensor cos(const Tensor& x) { return unary("cos", Op::Cos, Domain::Floats, x); }
Tensor tanh(const Tensor& x) { return unary("tanh", Op::Tanh, Domain::Floats, x); }
Tensor erf(const Tensor& x) { return unary("erf", Op::Erf, Domain::Floats, x); }
Tensor sigmoid(const Tensor& x) { return unary("sigmoid", Op::Sigmoid, Domain::Floats, x); }
Tensor floor(const Tensor& x) {
  return is_float(x.dtype()) ? unary("floor", Op::Floor, Domain::Floats, x) : x.clone();
}
Tensor round(const Tensor& x) {
  return is_float(x.dtype()) ? unary("round", Op::Round, Domain::Floats, x) : x.clone();
}

Tensor popcount(const Tensor& x) {
  // An i8 is held with its sign extended.
  return unary("popcount", Op::Popcount, Domain::Integers, x.dtype() == DType::I8 ? x.to(DType::U8) : x)
      .to(x.dtype());
}

Tensor bitcast(const Tensor& x, DType type) {
  const auto is_word = [](DType other) {
    return other == DType::F32 || other == DType::I32 || other == DType::U32;
  };
  if (!is_word(x.dtype()) || !is_word(type)) {
    fail("bitcast: cannot make {} from {}; both must be f32, i32 or u32", name(type), name(x.dtype()));
  }
  if (type == x.dtype()) return x.clone();
  return tensor_of(graph::make_node({.kind = graph::Kind::Apply,
                                     .type = type,
                                     .shape = x.shape(),
                                     .inputs = {node_of(x)},
                                     .op = Op::Bitcast}),
                   x.device());
}

Tensor operator+(const Operand& a, const Operand& b) { return arithmetic("add", Op::Add, Op::Or, a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return binary("sub", Op::Sub, Domain::Numbers, a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return arithmetic("mul", Op::Mul, Op::And, a, b); }
Tensor operator/(const Operand& a, const Operand& b) { return binary("div", Op::Div, Domain::Floats, a, b); }
Tensor floor_divide(const Operand& a, const Operand& b) {
  return floor(binary("floor_divide", Op::Div, Domain::Numbers, a, b));
}
Tensor operator%(const Operand& a, const Operand& b) {
  return binary("remainder", Op::Mod, Domain::Integers, a, b);
}
Tensor operator&(const Operand& a, const Operand& b) { return binary("and", Op::And, Domain::Bits, a, b); }
Tensor operator|(const Operand& a, const Operand& b) { return binary("or", Op::Or, Domain::Bits, a, b); }
Tensor operator^(const Operand& a, const Operand& b) { return binary("xor", Op::Xor, Domain::Bits, a, b); }
Tensor operator<<(const Operand& a, const Operand& b) {
  return binary("shift", Op::ShiftLeft, Domain::Integers, a, b);
}
Tensor operator>>(const Operand& a, const Operand& b) {
  return binary("shift", Op::ShiftRight, Domain::Integers, a, b);
}
Tensor operator==(const Operand& a, const Operand& b) { return compare("eq", Op::Equal, a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return compare("ne", Op::NotEqual, a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return compare("lt", Op::Less, a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return compare("le", Op::LessEqual, a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return compare("gt", Op::Less, a, b, true); }
Tensor operator>=(const Operand& a, const Operand& b) { return compare("ge", Op::LessEqual, a, b, true); }
Tensor maximum(const Operand& a, const Operand& b) { return arithmetic("maximum", Op::Max, Op::Or, a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return arithmetic("minimum", Op::Min, Op::And, a, b); }
Tensor pow(const Operand& a, const Operand& b) { return binary("pow", Op::Pow, Domain::Floats, a, b); }
Tensor atan2(const Operand& a, const Operand& b) { return binary("atan2", Op::Atan2, Domain::Floats, a, b); }
Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  return minimum(maximum(x, low), high);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  if (condition.dtype() != DType::Bool)
    fail("where: the condition is {}, but must be bool", name(condition.dtype()));
  const Operand chooser = condition;
  const Frame frame("where", {&chooser, &a, &b});
  const DType type = common_type("where", a, b);
  return frame.result(
      graph::apply(Op::Select, {held("where", chooser, DType::Bool, frame.shape),
                                held("where", a, type, frame.shape), held("where", b, type, frame.shape)}),
      type);
}

Tensor relu(const Tensor& x) { return maximum(x, 0); }

Tensor silu(const Tensor& x) {
  return in_f32(x, [](const Tensor& y) { return y * sigmoid(y); });
}

Tensor gelu(const Tensor& x, Gelu form) {
  return in_f32(x, [&](const Tensor& y) {
    using std::numbers::inv_sqrtpi;
    using std::numbers::sqrt2;
    if (form == Gelu::Erf) return 0.5 * y * (1 + erf(y * (1 / sqrt2)));
    // (1 + tanh(z)) / 2 is sigmoid(2z), which loses no digits where z is negative.
    return y * sigmoid(2 * sqrt2 * inv_sqrtpi * (y + 0.044715 * y * y * y));
  });
}

}  // namespace rondo
