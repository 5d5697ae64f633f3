// Rounding activations and weights while training.
#include <algorithm>

#include "base/arithmetic.h"
#include "nn/functional/common.h"
#include "rondo/functional_extras.h"

namespace rondo {
namespace {

using namespace functional;

// f32 codes [..., groups, group size] and scales [..., groups, 1].
Int8Blocks round_groups(std::string_view op, const Tensor& x, int64_t group_size, bool stochastic) {
  check_floats(op, {x});
  check_rank(op, x, 1, kAnyRank, "[..., width]");
  check_positive(op, "the group size", static_cast<double>(group_size));
  const int64_t width = x.size(-1);
  group_size = std::clamp<int64_t>(width, 1, group_size);
  const int64_t groups = ceil_div(width, group_size);
  Tensor values = widen(x.detach());
  if (width % group_size != 0) values = pad(values, -1, 0, groups * group_size - width);
  values = values.reshape(ending_in(x.shape(), 1, {groups, group_size}));

  const Tensor scales = amax(abs(values), -1, true) / 127;
  const Tensor steps = values / scales;
  const Tensor codes = stochastic ? floor(steps + rand(steps.shape(), x.device())) : round(steps);
  // A group of zeros has a scale of zero. One that is not finite keeps that in its scale.
  return {where(is_not_a_number(codes), 0, clamp(codes, -127, 127)), scales};
}

Tensor ungrouped(const Tensor& groups, int64_t width) { return groups.flatten(-2).slice(-1, 0, width); }

struct Ternary {
  Tensor codes, scale;
};

Ternary round_ternary(std::string_view op, const Tensor& weight) {
  check_floats(op, {weight});
  const Tensor values = widen(weight.detach());
  const Tensor scale = mean(abs(values));
  return {where(abs(values) > 0.5 * scale, where(values > 0, 1.0, -1.0), 0.0), scale};
}

}  // namespace

Int8Blocks quantize_int8(const Tensor& x, int64_t group_size, bool stochastic) {
  const Int8Blocks blocks = round_groups("quantize_int8", x, group_size, stochastic);
  return {ungrouped(blocks.codes, x.size(-1)).to(DType::I8), blocks.scales.squeeze(-1)};
}

Tensor fake_quantize_int8(const Tensor& x, int64_t group_size, bool stochastic) {
  const Int8Blocks blocks = round_groups("fake_quantize_int8", x, group_size, stochastic);
  return straight_through(ungrouped(blocks.codes * blocks.scales, x.size(-1)), x);
}

Tensor fake_quantize_ternary(const Tensor& weight) {
  const Ternary rounded = round_ternary("fake_quantize_ternary", weight);
  return straight_through(rounded.codes * rounded.scale, weight);
}

QuantizedMatrix QuantizedMatrix::ternary(const Tensor& weight) {
  const Ternary rounded = round_ternary("QuantizedMatrix::ternary", weight);
  return {rounded.codes.to(DType::I8), rounded.scale};
}

}  // namespace rondo
