"""New tensors."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rondo import _C, _conversion, _dlpack
from rondo._C import dtype as DType
from rondo._C import ops
from rondo._conversion import DeviceLike
from rondo._typing import Size, integers

if TYPE_CHECKING:
    from rondo._tensor import Tensor

__all__ = [
    "FloatTensor",
    "LongTensor",
    "arange",
    "as_tensor",
    "empty",
    "empty_like",
    "eye",
    "full",
    "full_like",
    "linspace",
    "ones",
    "ones_like",
    "tensor",
    "zeros",
    "zeros_like",
]


def leaf(x: Tensor, requires_grad: bool) -> Tensor:
    if requires_grad:
        x.requires_grad = True
    return x


def device_like(x: Tensor, device: DeviceLike) -> DeviceLike:
    return x.device if device is None else device


def _type_of(*values: object) -> DType:
    if all(isinstance(value, bool | np.bool_) for value in values):
        return DType.bool
    return DType.int64 if all(isinstance(value, numbers.Integral) for value in values) else DType.float32


def _number(value: Tensor | float) -> float:
    return value if isinstance(value, int | float) else value.item()


def as_tensor(data: Any, dtype: DType | None = None, device: DeviceLike = None) -> Tensor:
    """A tensor as it is, if it has this type and device. Anything else is copied."""
    if isinstance(data, _C.TensorBase):
        return data.to(device=device, dtype=dtype)  # type: ignore[attr-defined, no-any-return]
    if hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray):
        return _dlpack.read(data.detach() if getattr(data, "requires_grad", False) else data, dtype, device)
    return _conversion.upload(np.asarray(data), dtype, device)


def tensor(
    data: Any, *, dtype: DType | None = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    """A copy of numbers, nested sequences of them, or any library's array."""
    if isinstance(data, _C.TensorBase):
        data = ops.clone(data.detach())
    return leaf(as_tensor(data, dtype, device), requires_grad)


def from_sizes_or_data(arguments: tuple[Any, ...], dtype: DType, device: DeviceLike) -> Tensor:
    if len(arguments) == 1 and not isinstance(arguments[0], numbers.Integral | Size):
        return as_tensor(arguments[0], dtype, device)
    return zeros(*(arguments or (0,)), dtype=dtype, device=device)


def FloatTensor(*sizes_or_data: Any, device: DeviceLike = None) -> Tensor:
    return from_sizes_or_data(sizes_or_data, DType.float32, device)


def LongTensor(*sizes_or_data: Any, device: DeviceLike = None) -> Tensor:
    return from_sizes_or_data(sizes_or_data, DType.int64, device)


def full(
    size: Sequence[int],
    fill_value: Tensor | float,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    value = _number(fill_value)
    return leaf(ops.full(size, value, dtype or _type_of(value), device), requires_grad)


def empty(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return leaf(ops.empty(integers(sizes, size), dtype or DType.float32, device), requires_grad)


def zeros(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return leaf(ops.full(integers(sizes, size), 0, dtype or DType.float32, device), requires_grad)


def ones(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return leaf(ops.full(integers(sizes, size), 1, dtype or DType.float32, device), requires_grad)


def full_like(
    input: Tensor,
    fill_value: Tensor | float,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return new_full(input, input._shape, fill_value, dtype=dtype, device=device, requires_grad=requires_grad)


def zeros_like(
    input: Tensor, *, dtype: DType | None = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    return full_like(input, 0, dtype=dtype, device=device, requires_grad=requires_grad)


def ones_like(
    input: Tensor, *, dtype: DType | None = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    return full_like(input, 1, dtype=dtype, device=device, requires_grad=requires_grad)


def empty_like(
    input: Tensor, *, dtype: DType | None = None, device: DeviceLike = None, requires_grad: bool = False
) -> Tensor:
    return new_empty(input, input._shape, dtype=dtype, device=device, requires_grad=requires_grad)


def new_full(
    self: Tensor,
    size: Sequence[int],
    fill_value: Tensor | float,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return leaf(
        ops.full(size, _number(fill_value), dtype or self.dtype, device_like(self, device)), requires_grad
    )


def new_zeros(
    self: Tensor,
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return new_full(self, integers(sizes, size), 0, dtype=dtype, device=device, requires_grad=requires_grad)


def new_ones(
    self: Tensor,
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return new_full(self, integers(sizes, size), 1, dtype=dtype, device=device, requires_grad=requires_grad)


def new_empty(
    self: Tensor,
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return leaf(
        ops.empty(integers(sizes, size), dtype or self.dtype, device_like(self, device)), requires_grad
    )


def new_tensor(
    self: Tensor,
    data: Any,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return tensor(
        data, dtype=dtype or self.dtype, device=device_like(self, device), requires_grad=requires_grad
    )


def arange(
    start: Tensor | float = 0,
    end: Tensor | float | None = None,
    step: Tensor | float = 1,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    if end is None:
        start, end = 0, start
    start, end, step = _number(start), _number(end), _number(step)
    return leaf(ops.arange(start, end, step, dtype or _type_of(start, end, step), device), requires_grad)


def linspace(
    start: Tensor | float,
    end: Tensor | float,
    steps: int,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return leaf(
        ops.linspace(_number(start), _number(end), steps, dtype or DType.float32, device), requires_grad
    )


def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return leaf(ops.eye(n, n if m is None else m, dtype or DType.float32, device), requires_grad)
