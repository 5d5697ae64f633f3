#include "models/experts.h"

#include <algorithm>

#include "base/powers_of_two.h"
#include "rondo/scan.h"
#include "rondo/sorting.h"

namespace rondo {
namespace {

// An expert's last tile is half empty on average, while each tile decodes its weights anew.
int64_t expert_tile_rows(int64_t pairs, int64_t experts, const Device& device) {
  const int64_t usual = power_of_two_from(pairs / experts);
  return device.info().kind == DeviceKind::Cpu ? std::clamp<int64_t>(usual / 2, 2, 16)
                                               : std::clamp<int64_t>(usual, 16, 64);
}

// Pairs of a token and an expert, grouped by expert into tiles of rows. The sizes hold for any routing.
struct ExpertTiles {
  Tensor experts;  // [tiles]. Past the last one in use, it is outside the stack.
  Tensor tokens;   // [tiles, rows], with -1 for padding.
  Tensor places;   // [T, K]: the row of each pair, among all tiles.
};

ExpertTiles group_by_expert(const Tensor& chosen, int64_t experts) {
  const Device& device = chosen.device();
  const int64_t pairs = chosen.numel();
  const int64_t rows = expert_tile_rows(pairs, experts, device);
  const int64_t tiles = std::min(pairs, (pairs + experts * (rows - 1)) / rows);
  const auto count_to = [&](int64_t end) { return arange(end, DType::I32, device); };

  const Tensor expert = chosen.reshape({1, pairs});
  const Tensor so_far = cumsum(expert == count_to(experts).unsqueeze(1), 1);  // [experts, pairs]
  const Tensor own_tiles = floor_divide(so_far.select(1, pairs - 1) + (rows - 1), rows);
  const Tensor ends = cumsum(own_tiles, 0);
  const Tensor places =
      (index_select(ends - own_tiles, 0, expert) * rows + gather(so_far, 0, expert) - 1).flatten();

  const Tensor tokens = full({tiles * rows}, -1, DType::I32, device);
  tokens.index_copy_(0, places, floor_divide(count_to(pairs), chosen.size(1)));
  return {sum(ends.unsqueeze(0) <= count_to(tiles).unsqueeze(1), 1), tokens.reshape({tiles, rows}),
          places.reshape(chosen.shape())};
}

// The sum over each token's experts of its weight times a row of `table`, in a fixed order.
Tensor weighted_rows(const Tensor& table, const Tensor& rows, const Tensor& weights) {
  const auto term = [&](int64_t k) {
    return index_select(table, 0, rows.select(1, k)) * weights.slice(1, k, k + 1);
  };
  Tensor total = term(0);
  for (int64_t k = 1; k < rows.size(1); ++k) total = total + term(k);
  return total;
}

Tensor with_bias(const Tensor& y, const Tensor& bias, const Tensor& experts) {
  return bias.defined() ? y + index_select(bias, 0, experts) : y;
}

}  // namespace

Routing route_by_softmax(const Tensor& logits, int64_t used, bool normalized) {
  const Sorted best = topk(logits, used);
  if (!normalized) return {best.indices, gather(softmax(logits), 1, best.indices)};
  const Tensor weights = exp(best.values - best.values.slice(1, 0, 1));
  return {best.indices, weights, sum(weights, 1, true)};
}

Tensor Experts::operator()(const Tensor& x, const Routing& routing) const {
  Tensor y;
  if (x.size(0) == 1 && !BatchInvariant::enabled()) {
    // The chosen experts act as one wide MLP.
    const Tensor chosen = routing.experts.flatten();
    const Tensor g = with_bias(gate.each(x, chosen), gate_bias, chosen);
    const Tensor u = with_bias(up.each(x, chosen), up_bias, chosen);
    y = down.summed(activate(g, u) * routing.weights.reshape({-1, 1}), chosen);
  } else {
    const ExpertTiles tiles = group_by_expert(routing.experts, gate.height);
    const Tensor rows = index_select(x, 0, tiles.tokens);
    const Tensor g = with_bias(gate.by_tile(rows, tiles.experts), gate_bias, tiles.experts.unsqueeze(1));
    const Tensor u = with_bias(up.by_tile(rows, tiles.experts), up_bias, tiles.experts.unsqueeze(1));
    const Tensor results = down.by_tile(activate(g, u), tiles.experts);
    y = weighted_rows(results.reshape({-1, x.size(1)}), tiles.places, routing.weights);
  }
  if (down_bias.defined()) y = y + weighted_rows(down_bias, routing.experts, routing.weights);
  return routing.divisor.defined() ? y / routing.divisor : y;
}

Experts read_experts(const LayerReader& layer, bool bias) {
  const int64_t count = layer.config.experts.count;
  const int64_t inner = layer.config.experts.width;
  const int64_t width = layer.config.width;
  const auto stack = [&](const std::string& part, int64_t outputs, int64_t inputs) {
    return layer.weights.stack(layer.name(part + ".weight"), count, outputs, inputs);
  };
  const auto biases = [&](const std::string& part, int64_t outputs) {
    return bias ? layer.weights.floats(layer.name(part + ".bias"), {count, outputs}) : Tensor();
  };
  return {stack("ffn_gate_exps", inner, width),
          stack("ffn_up_exps", inner, width),
          stack("ffn_down_exps", width, inner),
          biases("ffn_gate_exps", inner),
          biases("ffn_up_exps", inner),
          biases("ffn_down_exps", width),
          [](const Tensor& gate, const Tensor& up) { return silu(gate) * up; }};
}

Linear read_router(const LayerReader& layer, bool bias) {
  const int64_t count = layer.config.experts.count;
  return {layer.weights.floats(layer.name("ffn_gate_inp.weight"), {count, layer.config.width}),
          bias ? layer.weights.vector(layer.name("ffn_gate_inp.bias"), count) : Tensor()};
}

}  // namespace rondo
