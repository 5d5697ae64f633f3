"""Recurrence, decoding, routing and hidden Markov models.

The cells and stacks have the signatures of torch.lstm_cell, torch.lstm and their kin. A state of None is zero.
"""

from __future__ import annotations

from collections.abc import Sequence

from rondo._C import functional as _core
from rondo._C.functional import Cell
from rondo._tensor import Tensor

__all__ = [
    "decode_greedy",
    "decode_sample",
    "gated_ssm",
    "gru",
    "gru_cell",
    "hmm_expected_counts",
    "hmm_forward",
    "lstm",
    "lstm_cell",
    "min_gru",
    "mixture_of_experts",
    "rnn_relu",
    "rnn_relu_cell",
    "rnn_tanh",
    "rnn_tanh_cell",
    "route",
]


def _layers(
    cell: Cell, params: Sequence[Tensor], has_biases: bool, num_layers: int, bidirectional: bool
) -> list[list[Tensor | None]]:
    """weight_ih, weight_hh, bias_ih, bias_hh and weight_hr, for each layer and direction."""
    count = num_layers * (2 if bidirectional else 1)
    each = 4 if has_biases else 2
    if cell is Cell.lstm and len(params) == count * (each + 1):
        each += 1
    if len(params) != count * each:
        raise ValueError(f"{cell.name}: expected {count} sets of {each} parameters, got {len(params)} in all")
    layers = []
    for first in range(0, len(params), each):
        layer: list[Tensor | None] = [*params[first : first + each], None]
        if not has_biases:
            layer[2:2] = None, None
        layers.append(layer[:5])
    return layers


def rnn_tanh_cell(
    input: Tensor,
    hx: Tensor | None,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    return _core.recurrent_cell(Cell.rnn_tanh, input, hx, None, (w_ih, w_hh, b_ih, b_hh, None))[0]


def rnn_relu_cell(
    input: Tensor,
    hx: Tensor | None,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    return _core.recurrent_cell(Cell.rnn_relu, input, hx, None, (w_ih, w_hh, b_ih, b_hh, None))[0]


def gru_cell(
    input: Tensor,
    hx: Tensor | None,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> Tensor:
    return _core.recurrent_cell(Cell.gru, input, hx, None, (w_ih, w_hh, b_ih, b_hh, None))[0]


def lstm_cell(
    input: Tensor,
    hx: Sequence[Tensor] | None,
    w_ih: Tensor,
    w_hh: Tensor,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    h, c = (None, None) if hx is None else hx
    return _core.recurrent_cell(Cell.lstm, input, h, c, (w_ih, w_hh, b_ih, b_hh, None))


def rnn_tanh(
    input: Tensor,
    hx: Tensor | None,
    params: Sequence[Tensor],
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor]:
    layers = _layers(Cell.rnn_tanh, params, has_biases, num_layers, bidirectional)
    output, h, _ = _core.recurrent(
        Cell.rnn_tanh, input, hx, None, layers, bidirectional, batch_first, dropout, train
    )
    return output, h


def rnn_relu(
    input: Tensor,
    hx: Tensor | None,
    params: Sequence[Tensor],
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor]:
    layers = _layers(Cell.rnn_relu, params, has_biases, num_layers, bidirectional)
    output, h, _ = _core.recurrent(
        Cell.rnn_relu, input, hx, None, layers, bidirectional, batch_first, dropout, train
    )
    return output, h


def gru(
    input: Tensor,
    hx: Tensor | None,
    params: Sequence[Tensor],
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor]:
    layers = _layers(Cell.gru, params, has_biases, num_layers, bidirectional)
    output, h, _ = _core.recurrent(
        Cell.gru, input, hx, None, layers, bidirectional, batch_first, dropout, train
    )
    return output, h


def lstm(
    input: Tensor,
    hx: Sequence[Tensor] | None,
    params: Sequence[Tensor],
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = True,
    bidirectional: bool = False,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """A further parameter in each layer projects h."""
    layers = _layers(Cell.lstm, params, has_biases, num_layers, bidirectional)
    h, c = (None, None) if hx is None else hx
    output, h, c = _core.recurrent(Cell.lstm, input, h, c, layers, bidirectional, batch_first, dropout, train)
    return output, h, c


def min_gru(gate: Tensor, value: Tensor, decay: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """h = (0.001 + 0.998 sigmoid(decay)) h + sigmoid(gate) tanh(value), over [..., steps, width].

    Returns every h, and the last.
    """
    return _core.min_gru(gate, value, decay, state)


def gated_ssm(
    gate: Tensor, value: Tensor, decay: Tensor, state: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """s = decay s + (1 - decay) tanh(value), over [..., steps, width].

    Returns every s sigmoid(gate), and the last s.
    """
    return _core.gated_ssm(gate, value, decay, state)


def decode_greedy(logits: Tensor) -> Tensor:
    """The first largest class of [..., classes]."""
    return _core.decode_greedy(logits)


def decode_sample(logits: Tensor, temperature: float = 1.0, uniform: Tensor | None = None) -> Tensor:
    """The first class whose cumulative probability passes `uniform`, which is drawn afresh by default.

    A row with NaN, plus infinity or no finite logit gives -1.
    """
    return _core.decode_sample(logits, temperature, uniform)


def route(
    logits: Tensor, top_k: int = 0, temperature: float = 1.0, gumbel: bool = False, hard: bool = False
) -> Tensor:
    """Each token's softmax over its experts [..., experts], or over the top_k of them.

    `gumbel` adds Gumbel noise first. `hard` gives one-hot weights, with the gradient of the soft ones.
    """
    return _core.route(logits, top_k, temperature, gumbel, hard)


def mixture_of_experts(input: Tensor, routing: Tensor, experts: Tensor) -> Tensor:
    """input + the sum over e of routing[..., e] * linear(input, experts[e]). Every expert is computed."""
    return _core.mixture_of_experts(input, routing, experts)


def hmm_forward(log_initial: Tensor, log_transition: Tensor, log_emission: Tensor) -> tuple[Tensor, Tensor]:
    """log alpha [..., steps, states] and the log-likelihood [...].

    The arguments are [states], [from, to], and of each step's observation, [..., steps, states].
    """
    return _core.hmm_forward(log_initial, log_transition, log_emission)


def hmm_expected_counts(
    log_initial: Tensor, log_transition: Tensor, log_emission: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Baum and Welch's expected states [..., steps, states] and transitions [..., from, to], and the log-likelihood."""
    states, transitions, log_likelihood = _core.hmm_expected_counts(log_initial, log_transition, log_emission)
    return states, transitions, log_likelihood
