"""repr(tensor), laid out as PyTorch lays it out."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rondo import _C
from rondo._C import dtype as DType

if TYPE_CHECKING:
    from rondo._tensor import Tensor

_options = {"precision": 4, "threshold": 1000, "edgeitems": 3, "linewidth": 80}


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
) -> None:
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems, "linewidth": linewidth}
    _options.update({name: value for name, value in given.items() if value is not None})


def _shown(array: NDArray[Any]) -> NDArray[Any]:
    if array.size <= _options["threshold"]:
        return array
    edge = _options["edgeitems"]
    return array[
        np.ix_(*(np.r_[:edge, -edge:0] if size > 2 * edge else np.arange(size) for size in array.shape))
    ]


def _spelling(values: NDArray[Any]) -> Callable[[Any], str]:
    if values.dtype.kind != "f":
        return str
    sizes = np.abs(values[np.isfinite(values) & (values != 0)]).astype(np.float64)
    is_whole = (sizes == np.ceil(sizes)).all()
    if sizes.size and (sizes.max() > 1000 * sizes.min() or sizes.max() > 1e8 or sizes.min() < 1e-4):
        spec = f".{_options['precision']}e"
    else:
        spec = "#.0f" if is_whole else f".{_options['precision']}f"
    return lambda value: format(float(value), spec)


def _elements(array: NDArray[Any]) -> str:
    shown = _shown(array)
    spell = _spelling(shown)
    width = max((len(spell(value)) for value in shown.flat if np.isfinite(value) and value != 0), default=1)
    if shown.dtype.kind == "b":
        width = max(len(spell(value)) for value in shown.flat)
    return np.array2string(
        array,
        max_line_width=_options["linewidth"] + array.ndim,
        separator=", ",
        prefix="tensor(",
        formatter={"all": lambda value: spell(value).rjust(width)},
        threshold=_options["threshold"],
        edgeitems=_options["edgeitems"],
    ).replace(", ...,", ",  ...,")


def describe(x: Tensor) -> str:
    if _C.is_tracing():
        return f"tensor(<traced>, size={tuple(x._shape)}, dtype={x.dtype})"
    parts = [_elements(x.numpy()) if x.numel() else "[]"]
    if x.device != _C.get_default_device():
        parts.append(f"device='{x.device}'")
    if x.numel() == 0 and x.ndim != 1:
        parts.append(f"size={tuple(x._shape)}")
    if x.dtype not in ((DType.float32, DType.int64, DType.bool) if x.numel() else (DType.float32,)):
        parts.append(f"dtype={x.dtype}")
    if x.requires_grad:
        parts.append("requires_grad=True" if x.is_leaf else f"grad_fn=<{x._grad_name}>")
    return f"tensor({', '.join(parts)})"
