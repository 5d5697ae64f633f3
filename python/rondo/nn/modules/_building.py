"""What the layers' constructors share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
from typing import TypeAlias

import rondo
from rondo import _C
from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo._typing import Sizes
from rondo.nn import init
from rondo.nn.parameter import Parameter

DTypeLike: TypeAlias = _C.dtype | None


def blank(shape: Sequence[int], device: DeviceLike, dtype: DTypeLike) -> Parameter:
    return Parameter(rondo.empty(tuple(shape), device=device, dtype=dtype))


def fan_uniform_(tensor: Tensor | None, fan: int) -> None:
    """Uniform within 1 / sqrt(fan) of zero, as most weights and biases begin."""
    if tensor is not None:
        bound = 1 / math.sqrt(fan) if fan > 0 else 0
        init.uniform_(tensor, -bound, bound)


def for_axes(name: str, sizes: Sizes, axes: int) -> tuple[int, ...]:
    listed = as_tuple(sizes)
    if len(listed) not in (1, axes):
        raise ValueError(f"{name} is {sizes}, but needs one size, or one for each of {axes} axes")
    return listed * (axes // len(listed))


def as_tuple(sizes: Sizes) -> tuple[int, ...]:
    return (int(sizes),) if isinstance(sizes, int | Integral) else tuple(sizes)


def positive(name: str, value: int) -> int:
    if value < 1:
        raise ValueError(f"{name} is {value}, but must be positive")
    return value


def chance(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"the chance of dropout is {p}, but must be from 0 to 1")
    return p
