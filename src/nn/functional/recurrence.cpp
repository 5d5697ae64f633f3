#include <utility>

#include "nn/functional/common.h"
#include "rondo/functional_extras.h"
#include "rondo/math.h"
#include "rondo/scan.h"

namespace rondo {
namespace {

using namespace functional;

std::string_view cell_name(Cell cell) {
  return cell == Cell::Lstm ? "lstm" : cell == Cell::Gru ? "gru" : "rnn";
}
int64_t gates_of(Cell cell) { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }

struct CellWidths {
  int64_t h = 0;
  int64_t c = 0;
  bool operator==(const CellWidths&) const = default;
};

CellWidths check_cell(Cell cell, const Tensor& x, const CellWeights& weights) {
  const std::string_view op = cell_name(cell);
  check_floats(op, {x, weights.weight_ih, weights.weight_hh},
               {weights.bias_ih, weights.bias_hh, weights.weight_hr});
  const Tensor& inputs = weights.weight_ih;
  if (inputs.dim() != 2 || inputs.size(0) % gates_of(cell) != 0 || inputs.size(1) != x.size(-1)) {
    fail("{}: an input of width {} needs weight_ih [{} * hidden, {}], got {}", op, x.size(-1), gates_of(cell),
         x.size(-1), to_string(inputs.shape()));
  }
  const int64_t hidden = inputs.size(0) / gates_of(cell);
  CellWidths widths = {hidden, hidden};
  if (weights.weight_hr.defined()) {
    if (cell != Cell::Lstm) fail("{}: only an LSTM has weight_hr", op);
    check_rank(op, weights.weight_hr, 2, 2, "weight_hr [projected, hidden]");
    widths.h = weights.weight_hr.size(0);
    check_shape(op, "weight_hr", weights.weight_hr, {widths.h, hidden});
  }
  check_shape(op, "weight_hh", weights.weight_hh, {inputs.size(0), widths.h});
  check_shape(op, "bias_ih", weights.bias_ih, {inputs.size(0)});
  check_shape(op, "bias_hh", weights.bias_hh, {inputs.size(0)});
  return widths;
}

// The state in f32, with zeros for what is undefined. `leading` is its shape but for the last axis.
CellState starting_state(Cell cell, const Tensor& x, const CellState& state, const Shape& leading,
                         const CellWidths& widths) {
  const std::string_view op = cell_name(cell);
  check_floats(op, {x}, {state.h, state.c});
  const auto start = [&](const Tensor& given, std::string_view what, int64_t width) {
    const Shape shape = ending_in(leading, 0, {width});
    check_shape(op, what, given, shape);
    return given.defined() ? widen(given) : zeros(shape, DType::F32, x.device());
  };
  if (cell != Cell::Lstm && state.c.defined()) fail("{}: only an LSTM has the state c", op);
  return {start(state.h, "the state h", widths.h),
          cell == Cell::Lstm ? start(state.c, "the state c", widths.c) : Tensor()};
}

Tensor input_terms(const Tensor& x, const CellWeights& weights) {
  return widen(linear(widen(x), weights.weight_ih, weights.bias_ih));
}

// One step, in f32, from the input's part of the gates.
CellState advance_cell(Cell cell, const Tensor& from_input, const CellState& state,
                       const CellWeights& weights) {
  const Tensor from_state = widen(linear(state.h, weights.weight_hh, weights.bias_hh));
  const int64_t hidden = from_state.size(-1) / gates_of(cell);
  const auto part = [&](const Tensor& x, int64_t gate) {
    return x.slice(-1, gate * hidden, (gate + 1) * hidden);
  };
  const Tensor both = from_input + from_state;
  if (cell == Cell::Lstm) {
    const Tensor c = sigmoid(part(both, 1)) * state.c + sigmoid(part(both, 0)) * tanh(part(both, 2));
    const Tensor h = sigmoid(part(both, 3)) * tanh(c);
    return {weights.weight_hr.defined() ? widen(linear(h, weights.weight_hr)) : h, c};
  }
  if (cell == Cell::Gru) {
    const Tensor candidate = tanh(part(from_input, 2) + sigmoid(part(both, 0)) * part(from_state, 2));
    return {candidate + sigmoid(part(both, 1)) * (state.h - candidate)};
  }
  return {cell == Cell::RnnTanh ? tanh(both) : relu(both)};
}

// One direction of one layer, over x [steps, ...]. The input's product is one for all the steps.
RecurrentResult run_direction(Cell cell, const Tensor& x, CellState state, const CellWeights& weights,
                              bool backward) {
  std::vector<Tensor> steps = unbind(input_terms(x, weights));
  for (size_t i = 0; i < steps.size(); ++i) {
    Tensor& step = steps[backward ? steps.size() - 1 - i : i];
    state = advance_cell(cell, step, state, weights);
    step = state.h;
  }
  return {stack(steps), std::move(state)};
}

CellState state_as(const CellState& state, DType type) {
  return {state.h.to(type), state.c.defined() ? state.c.to(type) : Tensor()};
}

// h = decay * h + input, over [..., steps, width].
SequenceResult scan_steps(const Tensor& decay, const Tensor& input, const Tensor& state) {
  const Tensor h = linear_scan(decay, input, -2, widen(state));
  if (h.size(-2) > 0) return {h, h.select(-2, -1).clone()};
  const Tensor none = zeros(ending_in(h.shape(), 2, {h.size(-1)}), DType::F32, h.device());
  return {h, state.defined() ? none + state : none};
}

void check_scanned(std::string_view op, const Tensor& gate, const Tensor& value, const Tensor& decay,
                   const Tensor& state) {
  check_floats(op, {value, gate, decay}, {state});
  check_rank(op, value, 2, kAnyRank, "values [..., steps, width]");
  check_broadcasts(op, "the gate", gate, value.shape());
  check_broadcasts(op, "the decay", decay, value.shape());
  check_broadcasts(op, "the state", state, ending_in(value.shape(), 2, {value.size(-1)}));
}

}  // namespace

CellState recurrent_cell(Cell cell, const Tensor& x, const CellState& state, const CellWeights& weights) {
  check_rank(cell_name(cell), x, 1, 2, "[batch, in] or [in]");
  const CellWidths widths = check_cell(cell, x, weights);
  const CellState start = starting_state(cell, x, state, ending_in(x.shape(), 1, {}), widths);
  return state_as(advance_cell(cell, input_terms(x, weights), start, weights), x.dtype());
}

RecurrentResult recurrent(Cell cell, const Tensor& x, const CellState& state,
                          const std::vector<CellWeights>& weights, const RecurrentOptions& options) {
  const std::string_view op = cell_name(cell);
  check_rank(op, x, 2, 3, "[steps, batch, in], [batch, steps, in] or [steps, in]");
  check_fraction(op, "the dropout", options.dropout);
  const int64_t directions = options.bidirectional ? 2 : 1;
  const int64_t count = std::ssize(weights);
  if (count == 0 || count % directions != 0)
    fail("{}: {} sets of weights do not make layers of {} directions", op, count, directions);
  const bool swaps = options.batch_first && x.dim() == 3;
  Tensor sequence = swaps ? x.transpose(0, 1) : x;
  if (sequence.size(0) == 0) fail("{}: the input {} has no steps", op, to_string(x.shape()));

  Shape leading = ending_in(sequence.shape(), 1, {});
  leading[0] = count;
  const CellWidths widths = check_cell(cell, sequence, weights[0]);
  const CellState start = starting_state(cell, x, state, leading, widths);
  std::vector<Tensor> last_h;
  std::vector<Tensor> last_c;
  for (int64_t first = 0; first < count; first += directions) {
    if (first > 0) sequence = dropout(sequence, options.dropout, options.training);
    std::vector<Tensor> outputs;
    for (int64_t i = first; i < first + directions; ++i) {
      if (check_cell(cell, sequence, weights[i]) != widths) {
        fail("{}: the layers differ in width: weight_hh {} and {}", op,
             to_string(weights[0].weight_hh.shape()), to_string(weights[i].weight_hh.shape()));
      }
      const CellState own = {start.h.select(0, i), start.c.defined() ? start.c.select(0, i) : Tensor()};
      const RecurrentResult result = run_direction(cell, sequence, own, weights[i], i != first);
      outputs.push_back(result.output);
      last_h.push_back(result.state.h);
      if (cell == Cell::Lstm) last_c.push_back(result.state.c);
    }
    sequence = cat(outputs, -1);
  }
  const CellState last = {stack(last_h), last_c.empty() ? Tensor() : stack(last_c)};
  return {(swaps ? sequence.transpose(0, 1) : sequence).to(x.dtype()), state_as(last, x.dtype())};
}

SequenceResult min_gru(const Tensor& gate, const Tensor& value, const Tensor& decay, const Tensor& state) {
  check_scanned("min_gru", gate, value, decay, state);
  const SequenceResult h =
      scan_steps(0.001 + 0.998 * sigmoid(widen(decay)), sigmoid(widen(gate)) * tanh(widen(value)), state);
  return {h.output.to(value.dtype()), h.state.to(value.dtype())};
}

SequenceResult gated_ssm(const Tensor& gate, const Tensor& value, const Tensor& decay, const Tensor& state) {
  check_scanned("gated_ssm", gate, value, decay, state);
  const SequenceResult s = scan_steps(widen(decay), (1 - widen(decay)) * tanh(widen(value)), state);
  return {(s.output * sigmoid(widen(gate))).to(value.dtype()), s.state.to(value.dtype())};
}

}  // namespace rondo
