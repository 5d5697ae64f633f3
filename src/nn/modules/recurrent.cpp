#include "nn/modules/parameters.h"
#include "rondo/nn.h"

namespace rondo::nn {
namespace {

int64_t gate_rows(Cell cell, int64_t hidden_size) {
  checked_positive("a recurrent layer", "hidden_size", hidden_size);
  return (cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1) * hidden_size;
}

}  // namespace

Recurrent::Recurrent(Cell cell, int64_t input_size, int64_t hidden_size, const RNNOptions& options)
    : cell_(cell), options_(options) {
  const int64_t rows = gate_rows(cell, hidden_size);
  checked_positive("a recurrent layer", "num_layers", options.num_layers);
  checked_chance("a recurrent layer", options.dropout);
  const bool projects = options.proj_size != 0;
  if (projects && (cell != Cell::Lstm || options.proj_size < 0 || options.proj_size >= hidden_size))
    fail("proj_size is {}, but only an LSTM has one, and it is below hidden_size", options.proj_size);
  const int64_t outputs = projects ? options.proj_size : hidden_size;
  const int directions = options.bidirectional ? 2 : 1;
  for (int64_t layer = 0; layer < options.num_layers; ++layer) {
    for (int direction = 0; direction < directions; ++direction) {
      const auto add = [&](const char* name, const Shape& shape, bool present) {
        weights_.push_back(&parameter(fmt::format("{}_l{}{}", name, layer, direction == 1 ? "_reverse" : ""),
                                      present ? fan_uniform(shape, hidden_size) : Tensor()));
      };
      add("weight_ih", {rows, layer == 0 ? input_size : outputs * directions}, true);
      add("weight_hh", {rows, outputs}, true);
      add("bias_ih", {rows}, options.bias);
      add("bias_hh", {rows}, options.bias);
      add("weight_hr", {outputs, hidden_size}, projects);
    }
  }
}

RecurrentResult Recurrent::operator()(const Tensor& x, const CellState& state) const {
  std::vector<CellWeights> weights;
  for (auto w = weights_.begin(); w != weights_.end(); w += 5)
    weights.push_back({*w[0], *w[1], *w[2], *w[3], *w[4]});
  return recurrent(cell_, x, state, weights,
                   {.bidirectional = options_.bidirectional,
                    .batch_first = options_.batch_first,
                    .dropout = options_.dropout,
                    .training = is_training()});
}

RecurrentCell::RecurrentCell(Cell cell, int64_t input_size, int64_t hidden_size, bool has_bias)
    : cell_(cell) {
  const int64_t rows = gate_rows(cell, hidden_size);
  weight_ih = fan_uniform({rows, input_size}, hidden_size);
  weight_hh = fan_uniform({rows, hidden_size}, hidden_size);
  if (has_bias) {
    bias_ih = fan_uniform({rows}, hidden_size);
    bias_hh = fan_uniform({rows}, hidden_size);
  }
}

MinGRU::MinGRU(int64_t input_size, int64_t hidden_size, bool has_bias)
    : projection(child("projection", Linear(input_size, 3 * hidden_size, has_bias))) {}

SequenceResult MinGRU::operator()(const Tensor& x, const Tensor& state) const {
  const Tensor all = projection(x);
  const int64_t width = all.size(-1) / 3;
  const auto third = [&](int64_t i) { return all.slice(-1, i * width, (i + 1) * width); };
  return min_gru(third(0), third(1), third(2), state);
}

}  // namespace rondo::nn
