"""Activations, gated units and the forms of softmax."""

from math import inf, nan

import torch
import torch.nn.functional as F

from .harness import normal, op, values

KINKS = values([-6.0, -3, -1, -0.5, 0, 0.5, 1, 3, 6], "kinks")
HUGE = values(
    [sign * x for x in (1e-30, 1e-6, 19.9, 20.1, 50, 90, 200, 1e4, 1e10) for sign in (1, -1)], "huge"
)


def roswish(x, alpha=1.0, beta=1.0):
    return (x + alpha) * torch.sigmoid(beta * x) - alpha / 2


def squareplus(x, beta=1.0):
    return (x + torch.sqrt(x * x + 4 / beta**2)) / 2


def sign_activation(x):
    return torch.where(x > 0, 1.0, -1.0) + (x - x.detach())


def gated(activation):
    def oracle(x, up=None, dim=-1, **options):
        up, gate = x.chunk(2, dim) if up is None else (up, x)
        return activation(gate, **options) * up

    return oracle


# The name, the options, and an oracle if PyTorch has none.
CURVES = [
    *(
        (name, {}, None)
        for name in ("relu", "relu6", "silu", "mish", "selu", "sigmoid", "logsigmoid", "tanh")
    ),
    *((name, {}, None) for name in ("gelu", "elu", "leaky_relu", "softplus", "softsign", "hardtanh")),
    *((name, {}, None) for name in ("hardswish", "hardshrink", "softshrink")),
    # PyTorch's own slope is a sixth in float32.
    ("hardsigmoid", {}, lambda x: F.relu6(x + 3) / 6),
    ("gelu", {"approximate": "tanh"}, None),
    ("elu", {"alpha": 0.3}, None),
    ("celu", {"alpha": 2.0}, None),
    ("leaky_relu", {"negative_slope": -0.2}, None),
    ("softplus", {"beta": 0.25, "threshold": 1.0}, None),
    ("softplus", {"beta": -2.0}, None),
    ("hardtanh", {"min_val": -0.5, "max_val": 3.0}, None),
    ("hardshrink", {"lambd": 1.0}, None),
    ("roswish", {"alpha": 0.5, "beta": 2.0}, roswish),
    ("squareplus", {"beta": 3.0}, squareplus),
    ("sign_activation", {}, sign_activation),
]

CASES = [
    *(op(name, normal(5, 67, std=3), oracle=oracle, **options) for name, options, oracle in CURVES),
    *(
        op(name, x, oracle=oracle, extreme=True, **options)
        for name, options, oracle in CURVES
        for x in (KINKS, HUGE)
    ),
    *(op(name, x) for name in ("elu", "gelu", "softplus") for x in (normal(), normal(0, 3))),
    *(
        op(name, values([nan, inf, -inf], "not_finite").constant(), extreme=True)
        for name in (
            "relu",
            "relu6",
            "elu",
            "leaky_relu",
            "softplus",
            "logsigmoid",
            "hardshrink",
            "hardsigmoid",
        )
    ),
    op("softplus", HUGE, beta=3, extreme=True, quick=True),
    op("gcu", normal(5, 67, std=3), oracle=lambda x: x * x.cos()),
    op("roswish", normal(4, 5), normal(5), normal(), oracle=roswish),
    op("prelu", normal(2, 3, 5), normal(3)),
    op("prelu", KINKS, normal(1), twice=False),
    op("glu", normal(3, 10)),
    op("glu", normal(6, 3), dim=0),
]

for name, activation in {"swiglu": F.silu, "geglu": F.gelu, "reglu": F.relu}.items():
    CASES += [
        op(name, normal(3, 7), normal(2, 1, 7), oracle=gated(activation)),
        op(name, normal(3, 14), oracle=gated(activation), quick=name == "swiglu"),
        op(name, normal(2, 6, 3), dim=1, oracle=gated(activation)),
    ]
CASES += [op("geglu", normal(3, 14), approximate="tanh", oracle=gated(F.gelu))]

MASKED = values([[0.0, -inf, 2, -inf], [1e4, 1e4 - 1, -1e4, 0], [3e38, 3e38, 0, 1]], "masked")
for name in ("softmax", "log_softmax"):
    CASES += [
        op(name, normal(3, 1031, std=2), -1, quick=name == "softmax"),
        op(name, normal(5, 3, 7), 0),
        op(name, normal(4, 1), 1),
        op(name, normal(0, 4), 1),
        op(name, normal(4, 0), 1),
        op(name, MASKED, 1, extreme=True),
    ]
CASES += [op("softmin", normal(3, 5), 0)]
