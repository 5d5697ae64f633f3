// Sinusoidal and rotary positions.
#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "nn/functional/common.h"
#include "rondo/functional_extras.h"

namespace rondo {
namespace {

using namespace functional;

// [..., pairs], within half a turn of zero. An f32 product would be off by 0.004 at position 100,000. So the
// frequencies are in units of 2^-32 turns, where integer multiplication drops the whole turns exactly.
Tensor position_angles(std::string_view op, const Tensor& positions, int64_t width, double base,
                       double scaling) {
  check_indices(op, "the positions", positions, positions);
  check_positive(op, "the base", base);
  check_positive(op, "the scaling", scaling);
  if (width < 0 || width > 1 << 24) fail("{}: the width is {}, but must be from 0 to {}", op, width, 1 << 24);
  constexpr double kTurn = 2 * std::numbers::pi;
  const int64_t pairs = (width + 1) / 2;
  std::vector<int32_t> whole(pairs);
  std::vector<float> rest(pairs);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const double frequency = std::pow(base, -2 * static_cast<double>(pair) / static_cast<double>(width));
    const double units = std::fmod(frequency / scaling / kTurn, 1) * 0x1p32;
    whole[pair] = static_cast<int32_t>(std::llround(units));
    rest[pair] = static_cast<float>(units - std::round(units));
  }
  const Device& device = positions.device();
  const Tensor position = positions.to(DType::I32).unsqueeze(-1);
  return (position * tensor(whole, {pairs}, device) + position * tensor(rest, {pairs}, device)) *
         (kTurn * 0x1p-32);
}

RopeTables tables_at(std::string_view op, const Tensor& positions, int64_t width, double base,
                     double scaling) {
  if (width % 2 != 0) fail("{}: the width is {}, but must be even", op, width);
  const Tensor angles = position_angles(op, positions, width, base, scaling);
  return {cos(angles), sin(angles)};
}

}  // namespace

Tensor sinusoidal_positions(const Tensor& positions, int64_t width, double base) {
  const Tensor angles = position_angles("sinusoidal_positions", positions, width, base, 1).unsqueeze(-1);
  const Tensor pairs = where(count_up(2, angles.device()) == 0, sin(angles), cos(angles));
  return pairs.flatten(-2).slice(-1, 0, width).contiguous();
}

RopeTables rope_tables(const Tensor& positions, int64_t width, double base, double scaling) {
  return tables_at("rope_tables", positions, width, base, scaling);
}

Tensor rotary_embedding(const Tensor& x, const Operand& offset, RopeLayout layout, double base,
                        double scaling) {
  constexpr std::string_view kOp = "rotary_embedding";
  check_floats(kOp, {x});
  if (x.dim() < 2 || x.size(-1) % 2 != 0)
    fail("{}: expected [..., tokens, width] with an even width, got {}", kOp, to_string(x.shape()));
  if (!is_integer(offset.dtype()) || (!offset.is_number() && offset.tensor().numel() != 1)) {
    fail("{}: the offset must be one integer, got {}", kOp,
         offset.is_number() ? fmt::to_string(offset.number()) : described(offset.tensor()));
  }
  const Tensor positions = (count_up(x.size(-2), x.device()) + offset).reshape({x.size(-2)});
  const RopeTables tables = tables_at(kOp, positions, x.size(-1), base, scaling);
  return rope(x, tables.cos, tables.sin, layout);
}

}  // namespace rondo
