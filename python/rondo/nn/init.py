"""Initial values. Each function fills its tensor in place, without recording, and returns it."""

from __future__ import annotations

from rondo._C import modules as _modules
from rondo._tensor import Tensor


def _fan(mode: str) -> _modules.Fan:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode is {mode!r}, but must be 'fan_in' or 'fan_out'")
    return _modules.Fan[mode.lower()]


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    return _modules.calculate_gain(nonlinearity, 0.01 if param is None else param)


def constant_(tensor: Tensor, val: float) -> Tensor:
    _modules.constant_(tensor, val)
    return tensor


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    _modules.eye_(tensor)
    return tensor


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0) -> Tensor:
    _modules.uniform_(tensor, a, b)
    return tensor


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    _modules.normal_(tensor, mean, std)
    return tensor


def trunc_normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0
) -> Tensor:
    _modules.trunc_normal_(tensor, mean, std, a, b)
    return tensor


def xavier_uniform_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    _modules.xavier_uniform_(tensor, gain)
    return tensor


def xavier_normal_(tensor: Tensor, gain: float = 1.0) -> Tensor:
    _modules.xavier_normal_(tensor, gain)
    return tensor


def kaiming_uniform_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    _modules.kaiming_uniform_(tensor, a, _fan(mode), nonlinearity)
    return tensor


def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    _modules.kaiming_normal_(tensor, a, _fan(mode), nonlinearity)
    return tensor


def orthogonal_(tensor: Tensor, gain: float = 1) -> Tensor:
    _modules.orthogonal_(tensor, gain)
    return tensor
