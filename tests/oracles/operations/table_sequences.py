"""Recurrence, decoding, routing and hidden Markov models."""

import itertools
from math import inf

import numpy as np
import torch

from .harness import normal, op, ties, uniform, values

GATES = {"rnn_tanh": 1, "rnn_relu": 1, "gru": 3, "lstm": 4}


def cell_weights(kind, inputs, hidden, biases=True, projected=0):
    rows = GATES[kind] * hidden
    shapes = [(rows, inputs), (rows, projected or hidden), *[(rows,)] * 2 * biases]
    return [normal(*shape, std=0.4) for shape in shapes + [(projected, hidden)] * (projected > 0)]


def stacked(kind, x, batch, layers=1, directions=1, biases=True, batch_first=False, projected=0, **options):
    """A case with 3 inputs and 5 hidden units."""
    width = projected or 5
    h = normal(layers * directions, batch, width)
    state = (h, normal(layers * directions, batch, 5)) if kind == "lstm" else h
    weights = [
        w
        for layer in range(layers)
        for w in cell_weights(kind, width * directions if layer else 3, 5, biases, projected) * directions
    ]
    return op(kind, x, state, weights, biases, layers, 0.0, True, directions == 2, batch_first, **options)


def unbatched_lstm(x, state, weights):
    zeros = torch.zeros(1, 1, 5, dtype=x.dtype)
    return [
        y.squeeze(1)
        for y in torch.lstm(x[:, None], (zeros, zeros), weights, True, 1, 0.0, True, False, False)
    ]


def loop(decay, x, state):
    h, steps = 0 if state is None else state, []
    for a, b in zip(decay.expand_as(x).unbind(-2), x.unbind(-2), strict=True):
        h = a * h + b
        steps.append(h)
    return (torch.stack(steps, -2) if steps else x), h


def min_gru(gate, value, decay, state=None):
    return loop(0.001 + 0.998 * decay.sigmoid(), gate.sigmoid() * value.tanh(), state)


def gated_ssm(gate, value, decay, state=None):
    steps, last = loop(decay, (1 - decay) * value.tanh(), state)
    return steps * gate.sigmoid(), last


def decode_sample(logits, temperature, uniform):
    return ((logits / temperature).softmax(-1).cumsum(-1) <= uniform[..., None]).sum(-1)


def route(logits, top_k=0, temperature=1.0, hard=False):
    rank = logits.argsort(dim=-1, descending=True, stable=True).argsort(-1)
    soft = (logits / temperature).masked_fill(rank >= (top_k or inf), -inf).softmax(-1)
    return (rank == 0) + (soft - soft.detach()) if hard else soft


def mixture_of_experts(x, routing, experts):
    return x + sum(routing[..., e, None] * (x @ weight.T) for e, weight in enumerate(experts))


def paths(initial, transition, emission):
    """Every sequence of states [paths, steps], and the chance of each with the observations, [..., paths]."""
    steps, states = emission.shape[-2:]
    path = torch.tensor(list(itertools.product(range(states), repeat=steps)))
    moves = transition[path[:, :-1], path[:, 1:]].sum(-1)
    return path, (initial[path[:, 0]] + moves + emission[..., torch.arange(steps), path].sum(-1)).exp()


def hmm_forward(initial, transition, emission):
    alphas = []
    for steps in range(1, emission.shape[-2] + 1):
        path, chance = paths(initial, transition, emission[..., :steps, :])
        alphas.append(chance @ torch.eye(len(initial)).double()[path[:, -1]])
    return torch.stack(alphas, -2).log(), alphas[-1].sum(-1).log()


def hmm_expected_counts(initial, transition, emission):
    path, chance = paths(initial, transition, emission)
    posterior, visits = chance / chance.sum(-1, keepdim=True), torch.eye(len(initial)).double()[path]
    return (
        torch.einsum("...p,pts->...ts", posterior, visits),
        torch.einsum("...p,pti,ptj->...ij", posterior, visits[:, :-1], visits[:, 1:]),
        chance.sum(-1).log(),
    )


def log_chances(*shape):
    return uniform(*shape, low=0.1).map(lambda x: np.log(x / x.sum(-1, keepdims=True)))


LEFT_TO_RIGHT = values([0, -inf, -inf]), values([[-1, -0.5, -inf], [-inf, -1, -0.5], [-inf, -inf, 0]])

CASES = [
    *(
        op(f"{kind}_cell", normal(4, 3), normal(4, 5), *cell_weights(kind, 3, 5))
        for kind in GATES
        if kind != "lstm"
    ),
    op("lstm_cell", normal(4, 3), (normal(4, 5), normal(4, 5)), *cell_weights("lstm", 3, 5), quick=True),
    op("gru_cell", normal(1, 3), normal(1, 5), *cell_weights("gru", 3, 5, biases=False)),
    *(stacked(kind, normal(6, 2, 3), 2) for kind in GATES),
    stacked("lstm", normal(2, 3, 3), 2, layers=2, directions=2, batch_first=True),
    stacked("lstm", normal(3, 2, 3), 2, layers=2, biases=False, projected=2),
    stacked("gru", normal(3, 7, 3), 7, layers=2, directions=2, biases=False),
    stacked("gru", normal(2, 0, 3), 0),
    op("lstm", normal(4, 3), None, cell_weights("lstm", 3, 5), oracle=unbatched_lstm),
    op(
        "min_gru",
        normal(2, 67, 5),
        normal(2, 67, 5),
        normal(2, 67, 5),
        normal(2, 5),
        oracle=min_gru,
        quick=True,
    ),
    op("min_gru", normal(1, 3), normal(1, 3), normal(3), oracle=min_gru),
    op("min_gru", normal(2, 0, 3), normal(2, 0, 3), normal(3), normal(2, 3), oracle=min_gru),
    op("gated_ssm", normal(2, 131, 3), normal(2, 131, 3), uniform(3), oracle=gated_ssm),
    op("gated_ssm", normal(2, 9, 3), normal(2, 9, 3), uniform(2, 9, 3), normal(3), oracle=gated_ssm),
    op("decode_greedy", ties(2, 3, 37), oracle=lambda x: x.argmax(-1)),
    op("decode_sample", normal(4, 9, 37), 0.7, uniform(4, 9, high=0.99), oracle=decode_sample),
    op(
        "decode_sample",
        values([[-inf, 0, -inf, 0, -inf]] * 3),
        1.0,
        values([0, 0.51, 0.99]),
        oracle=decode_sample,
    ),
    op("decode_sample", normal(0, 5), 1.0, uniform(0), oracle=decode_sample),
    op("route", normal(2, 5, 7), temperature=0.5, oracle=route),
    op("route", ties(9, 7), top_k=3, oracle=route),
    op("route", normal(9, 5), top_k=2, hard=True, oracle=route),
    op(
        "mixture_of_experts",
        normal(2, 5, 6),
        uniform(2, 5, 3),
        normal(3, 6, 6, std=0.4),
        oracle=mixture_of_experts,
    ),
    op(
        "mixture_of_experts",
        normal(2, 5, 6),
        uniform(2, 1, 7),
        normal(7, 6, 6, std=0.4),
        oracle=mixture_of_experts,
    ),
    op("hmm_forward", log_chances(3), log_chances(3, 3), normal(2, 5, 3, mean=-2), oracle=hmm_forward),
    op("hmm_forward", log_chances(2), log_chances(2, 2), normal(1, 2), oracle=hmm_forward),
    op("hmm_expected_counts", log_chances(3), log_chances(3, 3), normal(2, 4, 3), oracle=hmm_expected_counts),
    op("hmm_expected_counts", log_chances(2), log_chances(2, 2), normal(1, 2), oracle=hmm_expected_counts),
    op("hmm_expected_counts", *LEFT_TO_RIGHT, normal(4, 3, mean=-50), oracle=hmm_expected_counts, half=False),
]
