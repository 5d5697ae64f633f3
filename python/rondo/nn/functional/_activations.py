"""Activations, gated units and the forms of softmax."""

from __future__ import annotations

import warnings

from rondo._C import dtype as DType
from rondo._C import functional as _core
from rondo._tensor import Tensor
from rondo.nn.functional._arguments import refuse, result

__all__ = [
    "celu",
    "elu",
    "gcu",
    "geglu",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "log_softmax",
    "logsigmoid",
    "mish",
    "prelu",
    "reglu",
    "relu",
    "relu6",
    "roswish",
    "selu",
    "sigmoid",
    "sign_activation",
    "silu",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "squareplus",
    "swiglu",
    "tanh",
]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return result(input, _core.relu(input), inplace)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return result(input, _core.relu6(input), inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return result(input, _core.leaky_relu(input, negative_slope), inplace)


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    return _core.prelu(input, weight)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return result(input, _core.elu(input, alpha), inplace)


def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    return result(input, _core.celu(input, alpha), inplace)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    return result(input, _core.selu(input), inplace)


def _is_tanh_form(op: str, approximate: str) -> bool:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"{op}: approximate is {approximate!r}, but must be 'none' or 'tanh'")
    return approximate == "tanh"


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    return _core.gelu(input, _is_tanh_form("gelu", approximate))


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return result(input, _core.silu(input), inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    return result(input, _core.mish(input), inplace)


def sigmoid(input: Tensor) -> Tensor:
    return _core.sigmoid(input)


def logsigmoid(input: Tensor) -> Tensor:
    return _core.logsigmoid(input)


def tanh(input: Tensor) -> Tensor:
    return _core.tanh(input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    return _core.softplus(input, beta, threshold)


def softsign(input: Tensor) -> Tensor:
    return _core.softsign(input)


def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    return result(input, _core.hardtanh(input, min_val, max_val), inplace)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    return result(input, _core.hardsigmoid(input), inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    return result(input, _core.hardswish(input), inplace)


def hardshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    return _core.hardshrink(input, lambd)


def softshrink(input: Tensor, lambd: float = 0.5) -> Tensor:
    return _core.softshrink(input, lambd)


def gcu(input: Tensor) -> Tensor:
    """x cos x."""
    return _core.gcu(input)


def roswish(input: Tensor, alpha: Tensor | float = 1.0, beta: Tensor | float = 1.0) -> Tensor:
    """(x + alpha) sigmoid(beta x) - alpha / 2."""
    return _core.roswish(input, alpha, beta)


def squareplus(input: Tensor, beta: float = 1.0) -> Tensor:
    """(x + sqrt(x^2 + 4 / beta^2)) / 2."""
    return _core.squareplus(input, beta)


def sign_activation(input: Tensor) -> Tensor:
    """1 above zero, else -1. Gradients pass straight through."""
    return _core.sign_activation(input)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    return _core.glu(input, dim)


def _split_dim(op: str, up: Tensor | None, dim: int | None) -> int:
    if up is not None and dim is not None:
        raise ValueError(f"{op}: dim splits one tensor, so it cannot be given with two")
    return -1 if dim is None else dim


def swiglu(input: Tensor, up: Tensor | None = None, *, dim: int | None = None) -> Tensor:
    """silu(input) * up. Of one tensor, the second half along `dim`, by default the last, is the gate."""
    dim = _split_dim("swiglu", up, dim)
    return _core.split_swiglu(input, dim) if up is None else _core.swiglu(input, up)


def reglu(input: Tensor, up: Tensor | None = None, *, dim: int | None = None) -> Tensor:
    """As swiglu, with relu."""
    dim = _split_dim("reglu", up, dim)
    return _core.split_reglu(input, dim) if up is None else _core.reglu(input, up)


def geglu(
    input: Tensor, up: Tensor | None = None, *, dim: int | None = None, approximate: str = "none"
) -> Tensor:
    """As swiglu, with gelu."""
    dim = _split_dim("geglu", up, dim)
    tanh_form = _is_tanh_form("geglu", approximate)
    return _core.split_geglu(input, dim, tanh_form) if up is None else _core.geglu(input, up, tanh_form)


def _softmax_arguments(op: str, input: Tensor, dim: int | None, dtype: DType | None) -> tuple[Tensor, int]:
    if dim is None:
        dim = 0 if input.ndim in (0, 1, 3) else 1
        warnings.warn(f"{op}: no dim was given, so it is {dim}", stacklevel=3)
    return (input if dtype is None else input.to(dtype)), dim


def softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return _core.softmax(*_softmax_arguments("softmax", input, dim, dtype))


def log_softmax(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return _core.log_softmax(*_softmax_arguments("log_softmax", input, dim, dtype))


def softmin(input: Tensor, dim: int | None = None, *, dtype: DType | None = None) -> Tensor:
    return _core.softmin(*_softmax_arguments("softmin", input, dim, dtype))


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    refuse("gumbel_softmax", eps=eps != 1e-10)
    return _core.gumbel_softmax(logits, tau, hard, dim)
