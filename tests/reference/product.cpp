#include <algorithm>
#include <array>

#include "base/parallel.h"
#include "reference/families.h"

namespace rondo::reference {
namespace {

constexpr size_t kBlock = 32;

// A value whose bound reaches across a tie may round either way, and so gets a whole step of error.
void round_to_int8(std::span<Number> block) {
  Number scale;
  bool finite = true;
  for (const Number& x : block) {
    finite = finite && std::isfinite(x.value);
    scale = apply(Op::Max, DType::F32, scale, {std::abs(x.value), x.error});
  }
  if (!finite || scale.error == kInfinity) {
    std::ranges::fill(block, scale.error == kInfinity ? kAnything : Number{kNan});
    return;
  }
  if (scale.value <= 2 * scale.error) {  // All may be zero.
    std::ranges::fill(block, Number{0, scale.value + scale.error});
    return;
  }
  scale = scale / Number{127};
  for (Number& x : block) x = apply(Op::Round, DType::F32, x / scale) * scale;
}

// A kernel decodes weights in f32, or in f16 against a left side that is rounded to that. In a weight format,
// that rounds a scale and an offset, which are as large as the block's largest weight.
void add_decoding_error(std::span<Number> weights, DType type, bool in_halves) {
  if (in_halves && type != DType::F16) {
    for (Number& weight : weights) weight.error += kHalfUnderflow;
  }
  if (!is_quantized(type)) return;
  for (size_t start = 0; start < weights.size(); start += kBlock) {
    const auto block = weights.subspan(start, kBlock);
    double largest = 0;
    for (const Number& weight : block) largest = std::max(largest, std::abs(weight.value));
    for (Number& weight : block) weight.error += largest * (in_halves ? kHalfRounding : 2 * kEpsilon);
  }
}

// Turns a place in the joined matrices into one in their stack. False if the result is unspecified.
bool choose(std::array<int64_t, 3>& at, const graph::Node& node, const Array& choices) {
  const Shape& stack = node.view.shape;
  const uint32_t axis = node.bits;
  const Number choice = choices[axis == 0 ? at[0] : at[axis] / stack[axis]];
  const auto index = static_cast<int64_t>(choice.value);
  at[axis] %= stack[axis];
  at[0] = std::clamp<int64_t>(index, 0, stack[0] - 1);
  return choice.error == 0 && (axis != 0 || at[0] == index);
}

}  // namespace

Array round_row(Row x, Rounding rounding) {
  Array y(x.begin(), x.end());
  if (rounding == Rounding::F16) {
    for (Number& element : y) element = cast(element, DType::F32, DType::F16);
  } else if (rounding == Rounding::Int8) {
    for (size_t start = 0; start < y.size(); start += kBlock)
      round_to_int8(std::span(y).subspan(start, kBlock));
  }
  return y;
}

Array product(const graph::Node& node, const Operands& in) {
  const graph::Node& left = *node.inputs[0];
  const bool in_halves = left.kind == graph::Kind::Round && left.rounding == Rounding::F16;
  const View& view = node.view;
  const int64_t rows = node.shape[1];
  const int64_t outputs = node.shape[2];
  const int64_t inner = left.shape[2];

  Array y(numel(node.shape));
  parallel_for(node.shape[0] * outputs, [&](int64_t i) {
    const int64_t b = i / outputs;
    const int64_t n = i % outputs;
    Array weights(inner);
    for (int64_t k = 0; k < inner; ++k) {
      std::array<int64_t, 3> at = {b, n, k};
      if (in.size() > 2 && !choose(at, node, in[2])) {
        for (int64_t m = 0; m < rows; ++m) y[(b * rows + m) * outputs + n] = kAnything;
        return;
      }
      weights[k] =
          in[1].at(view.offset + at[0] * view.strides[0] + at[1] * view.strides[1] + at[2] * view.strides[2]);
    }
    add_decoding_error(weights, node.inputs[1]->type, in_halves);
    for (int64_t m = 0; m < rows; ++m) {
      const Row x = Row(in[0]).subspan((b * rows + m) * inner, inner);
      Sum sum;
      for (int64_t k = 0; k < inner; ++k) sum.add_product(x[k], weights[k]);
      y[(b * rows + m) * outputs + n] = sum.total_of_random_signs();
    }
  });
  return y;
}

}  // namespace rondo::reference
