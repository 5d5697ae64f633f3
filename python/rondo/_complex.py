"""Complex tensors, over pairs of floats."""

from __future__ import annotations

import builtins
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rondo import _C, _creation
from rondo._C import fourier
from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo._typing import Dims, Size, axes, integers

__all__ = [
    "ComplexTensor",
    "angle",
    "complex",
    "conj",
    "imag",
    "is_complex",
    "polar",
    "real",
    "view_as_complex",
    "view_as_real",
]

ComplexOperand: TypeAlias = "ComplexTensor | Tensor | builtins.complex"


# As a dataclass, it passes into and out of a compiled function.
@dataclass(eq=False, repr=False, slots=True)
class ComplexTensor:
    """What `rondo.fft` gives and takes. For anything that it lacks, work on `view_as_real` of it."""

    pairs: Tensor

    __array_ufunc__ = None  # A NumPy scalar on the left leaves the operator to this.

    @property
    def shape(self) -> Size:
        return self.pairs.shape[:-1]

    @property
    def ndim(self) -> int:
        return self.pairs.ndim - 1

    @property
    def device(self) -> _C.device:
        return self.pairs.device

    @property
    def requires_grad(self) -> bool:
        return self.pairs.requires_grad

    @property
    def real(self) -> Tensor:
        return self.pairs.select(-1, 0)

    @property
    def imag(self) -> Tensor:
        return self.pairs.select(-1, 1)

    def dim(self) -> int:
        return self.ndim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[self._axis(dim)]

    def numel(self) -> int:
        return self.pairs.numel() // 2

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[ComplexTensor]:
        return (self[i] for i in range(len(self)))

    def _axis(self, dim: int, rank: int | None = None) -> int:
        rank = self.ndim if rank is None else rank
        if not -rank <= dim < rank:
            raise IndexError(f"there is no axis {dim} in shape {list(self.shape)}")
        return dim % rank

    # Reading and moving.

    def numpy(self) -> NDArray[np.complex64]:
        return self.pairs.float().numpy().view(np.complex64)[..., 0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return (
            self.pairs.float().__array__(copy=copy).view(np.complex64)[..., 0].astype(dtype or np.complex64)
        )

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def item(self) -> builtins.complex:
        return builtins.complex(self.real.item(), self.imag.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __repr__(self) -> str:
        if _C.is_tracing():
            return f"ComplexTensor(shape={list(self.shape)})"
        return f"ComplexTensor({np.array2string(self.numpy(), separator=', ', prefix='ComplexTensor(')})"

    def to(self, device: DeviceLike) -> ComplexTensor:
        return ComplexTensor(self.pairs.to(device=device))

    def cpu(self) -> ComplexTensor:
        return self.to("cpu")

    def detach(self) -> ComplexTensor:
        return ComplexTensor(self.pairs.detach())

    def clone(self) -> ComplexTensor:
        return ComplexTensor(self.pairs.clone())

    def contiguous(self) -> ComplexTensor:
        return ComplexTensor(self.pairs.contiguous())

    # Shapes and indexing.

    def reshape(self, *shape: int | Sequence[int]) -> ComplexTensor:
        return ComplexTensor(self.pairs.reshape(*integers(shape), 2))

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> ComplexTensor:
        return ComplexTensor(self.pairs.flatten(self._axis(start_dim), self._axis(end_dim)))

    def permute(self, *dims: int | Sequence[int]) -> ComplexTensor:
        return ComplexTensor(self.pairs.permute(*map(self._axis, integers(dims)), self.ndim))

    def transpose(self, dim0: int, dim1: int) -> ComplexTensor:
        return ComplexTensor(self.pairs.transpose(self._axis(dim0), self._axis(dim1)))

    def unsqueeze(self, dim: int) -> ComplexTensor:
        return ComplexTensor(self.pairs.unsqueeze(self._axis(dim, self.ndim + 1)))

    def squeeze(self, dim: Dims = None) -> ComplexTensor:
        return ComplexTensor(
            self.pairs.squeeze(None if dim is None else [self._axis(axis) for axis in axes(dim)])
        )

    def roll(self, shifts: int | Sequence[int], dims: int | Sequence[int]) -> ComplexTensor:
        return ComplexTensor(self.pairs.roll(shifts, [self._axis(axis) for axis in axes(dims)]))

    def __getitem__(self, key: Any) -> ComplexTensor:
        return ComplexTensor(self.pairs[_with_both_parts(key)])

    def __setitem__(self, key: Any, value: ComplexOperand) -> None:
        self.pairs[_with_both_parts(key)] = self._pairs_of(value)

    # Arithmetic.

    def conj(self) -> ComplexTensor:
        return ComplexTensor(fourier.conj(self.pairs))

    def abs(self) -> Tensor:
        return fourier.abs(self.pairs)

    def angle(self) -> Tensor:
        return fourier.angle(self.pairs)

    def sum(self, dim: Dims = None, keepdim: bool = False) -> ComplexTensor:
        chosen = [self._axis(axis) for axis in axes(dim) or range(self.ndim)]
        return ComplexTensor(self.pairs.sum(chosen, keepdim)) if chosen else self.clone()

    def mean(self, dim: Dims = None, keepdim: bool = False) -> ComplexTensor:
        chosen = [self._axis(axis) for axis in axes(dim) or range(self.ndim)]
        return ComplexTensor(self.pairs.mean(chosen, keepdim)) if chosen else self.clone()

    __abs__ = abs

    def _pairs_of(self, value: ComplexOperand) -> Tensor:
        if isinstance(value, ComplexTensor | Tensor):
            return as_pairs(value)
        if not isinstance(value, numbers.Complex):
            raise TypeError(f"expected a tensor or a number, got {type(value).__name__}")
        number = builtins.complex(value)
        parts = (
            _creation.full((), part, dtype=self.pairs.dtype, device=self.device)
            for part in (number.real, number.imag)
        )
        return fourier.make_complex(*parts)

    def __neg__(self) -> ComplexTensor:
        return ComplexTensor(-self.pairs)

    def __add__(self, other: ComplexOperand) -> ComplexTensor:
        return ComplexTensor(self.pairs + self._pairs_of(other))

    def __sub__(self, other: ComplexOperand) -> ComplexTensor:
        return ComplexTensor(self.pairs - self._pairs_of(other))

    def __rsub__(self, other: ComplexOperand) -> ComplexTensor:
        return ComplexTensor(self._pairs_of(other) - self.pairs)

    def __mul__(self, other: ComplexOperand) -> ComplexTensor:
        factor = _real_factor(other)
        if factor is None:
            return ComplexTensor(fourier.multiply(self.pairs, self._pairs_of(other)))
        return ComplexTensor(self.pairs * factor)

    def __truediv__(self, other: ComplexOperand) -> ComplexTensor:
        divisor = _real_factor(other)
        if divisor is None:
            return ComplexTensor(fourier.divide(self.pairs, self._pairs_of(other)))
        return ComplexTensor(self.pairs / divisor)

    def __rtruediv__(self, other: ComplexOperand) -> ComplexTensor:
        return ComplexTensor(fourier.divide(self._pairs_of(other), self.pairs))

    __radd__ = __add__
    __rmul__ = __mul__

    def _store(self, result: ComplexTensor) -> ComplexTensor:
        self.pairs.copy_(result.pairs)
        return self

    def __iadd__(self, other: ComplexOperand) -> ComplexTensor:
        return self._store(self + other)

    def __isub__(self, other: ComplexOperand) -> ComplexTensor:
        return self._store(self - other)

    def __imul__(self, other: ComplexOperand) -> ComplexTensor:
        return self._store(self * other)

    def __itruediv__(self, other: ComplexOperand) -> ComplexTensor:
        return self._store(self / other)

    def __eq__(self, other: ComplexOperand) -> Tensor:  # type: ignore[override]
        return (self.pairs == self._pairs_of(other)).all(-1)

    def __ne__(self, other: ComplexOperand) -> Tensor:  # type: ignore[override]
        return ~(self == other)

    __hash__ = object.__hash__


def _with_both_parts(key: Any) -> tuple[Any, ...]:
    return (*key, slice(None)) if isinstance(key, tuple) else (key, slice(None))


def _real_factor(value: ComplexOperand) -> Tensor | float | None:
    if isinstance(value, Tensor):
        return value.unsqueeze(-1)
    return float(value) if isinstance(value, numbers.Real) else None


def as_pairs(x: ComplexTensor | Tensor) -> Tensor:
    if isinstance(x, ComplexTensor):
        return x.pairs
    floats = x if x.is_floating_point() else x.float()
    return fourier.make_complex(floats, floats.new_zeros(()))


def complex(real: Tensor, imag: Tensor) -> ComplexTensor:
    return ComplexTensor(fourier.make_complex(real, imag))


def polar(abs: Tensor, angle: Tensor) -> ComplexTensor:
    return complex(abs * angle.cos(), abs * angle.sin())


def view_as_complex(input: Tensor) -> ComplexTensor:
    if not input.is_floating_point() or input.shape[-1:] != (2,):
        raise _C.Error(
            f"view_as_complex: expected floats with a last axis of 2, got {input.dtype} {input._shape}"
        )
    return ComplexTensor(input)


def view_as_real(input: ComplexTensor) -> Tensor:
    if not isinstance(input, ComplexTensor):
        raise TypeError(f"view_as_real: expected a complex tensor, got {type(input).__name__}")
    return input.pairs


def is_complex(input: ComplexTensor | Tensor) -> bool:
    return isinstance(input, ComplexTensor)


def real(input: ComplexTensor | Tensor) -> Tensor:
    return input.real if isinstance(input, ComplexTensor) else input


def imag(input: ComplexTensor) -> Tensor:
    return view_as_real(input).select(-1, 1)


def conj(input: ComplexTensor | Tensor) -> ComplexTensor | Tensor:
    return input.conj() if isinstance(input, ComplexTensor) else input


def angle(input: ComplexTensor | Tensor) -> Tensor:
    return fourier.angle(as_pairs(input))
