#include <bit>
#include <numbers>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "plan/expr.h"
#include "rondo/math.h"
#include "rondo/ops.h"
#include "tensor/access.h"
#include "tensor/autograd/differentiable.h"
#include "tensor/autograd/record.h"
#include "tensor/math/float_parts.h"
#include "tensor/operands.h"
#include "tensor/variants.h"
#include "tensor/widening.h"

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
      const Shape& own = operand->tensor().shape();
      if (!own.empty() && own != shape) shape = broadcast_shapes(op, shape, own);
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
  return function(widen(x)).to(float_type_of(x));
}

// Rules work in f32, and the backward pass rounds their results once. `g` is the gradient of the result y.
// This one takes g, and the input or the result, whichever was saved.
using UnaryRule = Tensor (*)(const Tensor& g, const Tensor& saved);

template <typename Forward>
Tensor with_unary_rule(std::string_view op, const Tensor& x, Saves saves, const Forward& forward,
                       UnaryRule rule) {
  const auto on_this_device = [&] { return varied(op, forward(), [&] { return std::vector{x}; }); };
  return differentiable(op, {x}, saves, on_this_device, [saves, rule](const Backward& backward) {
    const Tensor saved = saves == Saves::Inputs    ? backward.inputs[0]
                         : saves == Saves::Outputs ? backward.outputs[0]
                                                   : Tensor();
    return std::vector{rule(widen(backward.gradients[0]), widen(saved))};
  });
}

Tensor unary(std::string_view op, Op code, Domain domain, const Tensor& x, Saves saves, UnaryRule rule) {
  return with_unary_rule(
      op, x, saves, [&] { return unary(op, code, domain, x); }, rule);
}

Tensor stepwise(std::string_view op, Op code, const Tensor& x) {
  if (!is_float(x.dtype())) return x.clone();
  return unary(op, code, Domain::Floats, x, Saves::Nothing,
               [](const Tensor& g, const Tensor&) { return zeros(g.shape(), g.dtype(), g.device()); });
}

// A saved input, or the number that stood in its place.
Operand operand_of(const Backward& backward, size_t index, std::optional<double> number) {
  if (number) return *number;
  return backward.inputs.empty() ? Tensor() : widen(backward.inputs[index]);
}

std::optional<double> number_of(const Operand& x) {
  return x.is_number() ? std::optional(x.number()) : std::nullopt;
}

// The gradient of one side of a binary operation.
using SideRule = Tensor (*)(const Tensor& g, const Operand& a, const Operand& b);

template <typename Forward>
Tensor with_side_rules(std::string_view op, const Operand& a, const Operand& b, Saves saves,
                       const Forward& forward, SideRule left, SideRule right) {
  const auto rule = [first = number_of(a), second = number_of(b), left, right](const Backward& backward) {
    const Tensor g = widen(backward.gradients[0]);
    const Operand x = operand_of(backward, 0, first);
    const Operand y = operand_of(backward, 1, second);
    return std::vector{backward.needed[0] ? left(g, x, y) : Tensor(),
                       backward.needed[1] ? right(g, x, y) : Tensor()};
  };
  return differentiable(op, {a.tensor(), b.tensor()}, saves, forward, rule);
}

// The gradient of a in maximum(a, b). Equal sides share it, and a NaN gives it to both.
Tensor gradient_of_larger(const Tensor& g, const Operand& a, const Operand& b) {
  return where(a < b, 0, where(a == b, 0.5 * g, g));
}
Tensor gradient_of_smaller(const Tensor& g, const Operand& a, const Operand& b) {
  return gradient_of_larger(g, b, a);
}

// A number as a comparison with x rounds it, since a rule compares in f32.
Operand rounded_like(const Operand& number, const Operand& x) {
  if (!number.is_number() || x.is_number() || !is_float(x.dtype()) || x.dtype() == DType::F32) return number;
  return std::bit_cast<float>(constant_node("compare", number.number(), x.dtype(), {})->bits);
}

Tensor base_gradient(const Tensor& g, const Operand& a, const Operand& b) {
  if (!b.is_number()) return where(b == 0, 0, g * (b * pow(a, b - 1)));
  if (b.number() == 0) return zeros(g.shape(), g.dtype(), g.device());
  if (b.number() == 1) return g;
  return g * (b.number() * (b.number() == 2 ? a.tensor() : pow(a, b.number() - 1)));
}

Tensor exponent_gradient(const Tensor& g, const Operand& a, const Operand& b) {
  const Tensor base = tensor_from(a, DType::F32, g.device());
  return g * where((base == 0) & (b >= 0), 0, pow(base, b) * log(base));
}

// The gradient of a in atan2(a, b), which is zero at the origin.
Tensor angle_gradient(const Tensor& g, const Operand& a, const Operand& b) {
  const Tensor squares =
      tensor_from(a, DType::F32, g.device()) * a + tensor_from(b, DType::F32, g.device()) * b;
  return g * b * where(squares == 0, 0, 1 / squares);
}

constexpr double kGeluScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

// gelu(x) / x. For the tanh form, (1 + tanh(z)) / 2 is sigmoid(2z), which loses no digits where z is
// negative.
Tensor tanh_gelu_gate(const Tensor& x) { return sigmoid(kGeluScale * (x + kGeluCubic * x * x * x)); }
Tensor one_plus_erf(const Tensor& x) { return 1 + erf(x * (1 / std::numbers::sqrt2)); }

}  // namespace

Tensor operator-(const Tensor& x) {
  return unary("neg", Op::Neg, Domain::Numbers, x, Saves::Nothing,
               [](const Tensor& g, const Tensor&) { return -g; });
}
Tensor operator~(const Tensor& x) { return unary("not", Op::Not, Domain::Bits, x); }
Tensor abs(const Tensor& x) {
  if (held_type(x.dtype()) == DType::U32 || x.dtype() == DType::Bool) return x.clone();
  return unary("abs", Op::Abs, Domain::Numbers, x, Saves::Inputs, [](const Tensor& g, const Tensor& in) {
    return g * where(in > 0, 1.0, where(in < 0, -1.0, 0.0));
  });
}
Tensor exp(const Tensor& x) {
  return unary("exp", Op::Exp, Domain::Floats, x, Saves::Outputs,
               [](const Tensor& g, const Tensor& y) { return g * y; });
}
Tensor log(const Tensor& x) {
  return unary("log", Op::Log, Domain::Floats, x, Saves::Inputs,
               [](const Tensor& g, const Tensor& in) { return g / in; });
}
Tensor sqrt(const Tensor& x) {
  return unary("sqrt", Op::Sqrt, Domain::Floats, x, Saves::Outputs,
               [](const Tensor& g, const Tensor& y) { return g / (2 * y); });
}
Tensor rsqrt(const Tensor& x) {
  return unary("rsqrt", Op::Rsqrt, Domain::Floats, x, Saves::Outputs,
               [](const Tensor& g, const Tensor& y) { return -0.5 * g * (y * y * y); });
}
Tensor sin(const Tensor& x) {
  return unary("sin", Op::Sin, Domain::Floats, x, Saves::Inputs,
               [](const Tensor& g, const Tensor& in) { return g * cos(in); });
}
Tensor cos(const Tensor& x) {
  return unary("cos", Op::Cos, Domain::Floats, x, Saves::Inputs,
               [](const Tensor& g, const Tensor& in) { return g * -sin(in); });
}
Tensor tanh(const Tensor& x) {
  return unary("tanh", Op::Tanh, Domain::Floats, x, Saves::Outputs,
               [](const Tensor& g, const Tensor& y) { return g * (1 - y * y); });
}
Tensor erf(const Tensor& x) {
  return unary("erf", Op::Erf, Domain::Floats, x, Saves::Inputs, [](const Tensor& g, const Tensor& in) {
    return g * (2 * std::numbers::inv_sqrtpi * exp(-(in * in)));
  });
}
Tensor sigmoid(const Tensor& x) {
  return unary("sigmoid", Op::Sigmoid, Domain::Floats, x, Saves::Outputs,
               [](const Tensor& g, const Tensor& y) { return g * (1 - y) * y; });
}
Tensor floor(const Tensor& x) { return stepwise("floor", Op::Floor, x); }
Tensor round(const Tensor& x) { return stepwise("round", Op::Round, x); }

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

Tensor operator+(const Operand& a, const Operand& b) {
  const auto add = [&] { return arithmetic("add", Op::Add, Op::Or, a, b); };
  return differentiable("add", {a.tensor(), b.tensor()}, Saves::Nothing, add, pass_gradient);
}

Tensor arithmetic_frame(std::string_view op, const Operand& a, const Operand& b) {
  return binary(op, Op::Sub, Domain::Numbers, a, b);
}

Tensor operator-(const Operand& a, const Operand& b) {
  const auto subtract = [&] { return binary("sub", Op::Sub, Domain::Numbers, a, b); };
  return differentiable("sub", {a.tensor(), b.tensor()}, Saves::Nothing, subtract,
                        [](const Backward& backward) {
                          const Tensor& g = backward.gradients[0];
                          return std::vector{g, backward.needed[1] ? -g : Tensor()};
                        });
}

Tensor operator*(const Operand& a, const Operand& b) {
  return with_side_rules(
      "mul", a, b, a.is_number() || b.is_number() ? Saves::Nothing : Saves::Factors,
      [&] { return arithmetic("mul", Op::Mul, Op::And, a, b); },
      [](const Tensor& g, const Operand&, const Operand& right) { return g * right; },
      [](const Tensor& g, const Operand& left, const Operand&) { return g * left; });
}

Tensor operator/(const Operand& a, const Operand& b) {
  const Saves saves = b.is_number()                ? Saves::Nothing
                      : b.tensor().requires_grad() ? Saves::Inputs
                                                   : Saves::Factors;
  return with_side_rules(
      "div", a, b, saves, [&] { return binary("div", Op::Div, Domain::Floats, a, b); },
      [](const Tensor& g, const Operand&, const Operand& right) { return g / right; },
      [](const Tensor& g, const Operand& left, const Operand& right) { return -g * (left / right / right); });
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  const auto divide = [&] {
    Tensor quotient = binary("floor_divide", Op::Div, Domain::Numbers, a, b);
    if (!is_float(quotient.dtype())) return quotient;
    const Tensor x = tensor_from(a, DType::F32, quotient.device());
    const Tensor y = tensor_from(b, DType::F32, quotient.device());
    const Tensor ratio = widen(quotient);
    // 1 / 0.1F rounds up to 10, but leaves a remainder of nearly 0.1.
    const Tensor rest = fmod(x, y);
    const Tensor whole = round((x - rest) / y) - where((rest != 0) & ((x < 0) != (y < 0)), 1.0, 0.0);
    // A quotient too large for fmod is whole already.
    const Tensor as_divided = (y == 0) | (isfinite(x) & isnan(rest));
    return where(as_divided, ratio, with_sign_of(whole, ratio)).to(quotient.dtype());
  };
  return floor(
      differentiable("floor_divide", {a.tensor(), b.tensor()}, Saves::Nothing, divide, pass_gradient));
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

Tensor maximum(const Operand& a, const Operand& b) {
  return with_side_rules(
      "maximum", rounded_like(a, b), rounded_like(b, a), Saves::Inputs,
      [&] { return arithmetic("maximum", Op::Max, Op::Or, a, b); }, gradient_of_larger, gradient_of_smaller);
}

Tensor minimum(const Operand& a, const Operand& b) {
  return with_side_rules(
      "minimum", rounded_like(a, b), rounded_like(b, a), Saves::Inputs,
      [&] { return arithmetic("minimum", Op::Min, Op::And, a, b); }, gradient_of_smaller, gradient_of_larger);
}

Tensor pow(const Operand& a, const Operand& b) {
  return with_side_rules(
      "pow", a, b, Saves::Inputs, [&] { return binary("pow", Op::Pow, Domain::Floats, a, b); }, base_gradient,
      exponent_gradient);
}

Tensor atan2(const Operand& a, const Operand& b) {
  return with_side_rules(
      "atan2", a, b, Saves::Inputs, [&] { return binary("atan2", Op::Atan2, Domain::Floats, a, b); },
      angle_gradient,
      [](const Tensor& g, const Operand& left, const Operand& right) {
        return -angle_gradient(g, right, left);
      });
}

// x has no gradient where it equals a number, and shares it where it equals a tensor.
Tensor clamp(const Tensor& x, const Operand& low, const Operand& high) {
  const auto forward = [&] { return minimum(maximum(x, low), high); };
  if (!low.is_number() || !high.is_number()) return forward();
  const auto rule = [least = low.number(), most = high.number()](const Backward& backward) {
    const Tensor& value = backward.inputs[0];
    return std::vector{where((value > least) & (value < most), backward.gradients[0], 0)};
  };
  return differentiable("clamp", {x}, Saves::Inputs, forward, rule);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  if (condition.dtype() != DType::Bool)
    fail("where: the condition is {}, but must be bool", name(condition.dtype()));
  const auto choose = [&] {
    const Operand chooser = condition;
    const Frame frame("where", {&chooser, &a, &b});
    const DType type = common_type("where", a, b);
    return frame.result(
        graph::apply(Op::Select, {held("where", chooser, DType::Bool, frame.shape),
                                  held("where", a, type, frame.shape), held("where", b, type, frame.shape)}),
        type);
  };
  if (!autograd::records({a.tensor(), b.tensor()})) return choose();
  // The rule holds the condition itself, so that neither side is saved.
  const auto rule = [chosen = autograd::save(condition)](const Backward& backward) {
    const Tensor& g = backward.gradients[0];
    const Tensor first = autograd::restore(chosen);
    return std::vector{backward.needed[0] ? where(first, g, 0) : Tensor(),
                       backward.needed[1] ? where(first, 0, g) : Tensor()};
  };
  return custom_gradient(
      "where", {a.tensor(), b.tensor()}, Saves::Nothing, [&] { return std::vector{choose()}; }, rule)[0];
}

Tensor relu(const Tensor& x) {
  return with_unary_rule(
      "relu", x, Saves::Outputs, [&] { return maximum(x, 0); },
      [](const Tensor& g, const Tensor& y) { return where(y <= 0, 0, g); });
}

Tensor silu(const Tensor& x) {
  const auto forward = [&] { return in_f32(x, [](const Tensor& y) { return y * sigmoid(y); }); };
  return with_unary_rule("silu", x, Saves::Inputs, forward, [](const Tensor& g, const Tensor& in) {
    const Tensor gate = sigmoid(in);
    return g * (gate * (1 + in * (1 - gate)));
  });
}

Tensor gelu(const Tensor& x, Gelu form) {
  if (form == Gelu::Erf) {
    const auto forward = [&] { return in_f32(x, [](const Tensor& y) { return 0.5 * y * one_plus_erf(y); }); };
    return with_unary_rule("gelu", x, Saves::Inputs, forward, [](const Tensor& g, const Tensor& in) {
      const Tensor density = exp(-0.5 * (in * in)) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
      return g * (0.5 * one_plus_erf(in) + in * density);
    });
  }
  const auto forward = [&] { return in_f32(x, [](const Tensor& y) { return y * tanh_gelu_gate(y); }); };
  return with_unary_rule("gelu_tanh", x, Saves::Inputs, forward, [](const Tensor& g, const Tensor& in) {
    const Tensor gate = tanh_gelu_gate(in);
    return g * (gate + gate * (1 - gate) * in * (kGeluScale + 3 * kGeluScale * kGeluCubic * in * in));
  });
}

}  // namespace rondo
