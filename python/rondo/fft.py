"""Discrete Fourier transforms of any length, in float32. A real tensor may stand for a complex one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias, TypeVar

from rondo import _C, _creation
from rondo._C import dtype as DType
from rondo._C import fourier
from rondo._complex import ComplexTensor, as_pairs
from rondo._conversion import DeviceLike
from rondo._tensor import Tensor
from rondo._typing import Dims, axes

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_Norm: TypeAlias = Literal["backward", "forward", "ortho"] | None
_Signal = TypeVar("_Signal", Tensor, ComplexTensor)


def _norm(norm: _Norm) -> fourier.Norm:
    if norm is not None and norm not in fourier.Norm.__members__:
        raise ValueError(f"the norm is {norm!r}, but must be 'backward', 'forward' or 'ortho'")
    return fourier.Norm[norm or "backward"]


def _real(op: str, input: Tensor) -> Tensor:
    if isinstance(input, ComplexTensor):
        raise _C.Error(f"{op}: expected a real tensor, got a complex one of shape {list(input.shape)}")
    return input


def _axes(op: str, dim: Dims) -> Sequence[int]:
    if dim is not None and not axes(dim):
        raise ValueError(f"{op}: `dim` names no axis")
    return axes(dim)


def fft(
    input: ComplexTensor | Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None
) -> ComplexTensor:
    return ComplexTensor(fourier.fft(as_pairs(input), n, dim, _norm(norm)))


def ifft(
    input: ComplexTensor | Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None
) -> ComplexTensor:
    return ComplexTensor(fourier.ifft(as_pairs(input), n, dim, _norm(norm)))


def rfft(input: Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None) -> ComplexTensor:
    return ComplexTensor(fourier.rfft(_real("rfft", input), n, dim, _norm(norm)))


def irfft(input: ComplexTensor | Tensor, n: int | None = None, dim: int = -1, norm: _Norm = None) -> Tensor:
    return fourier.irfft(as_pairs(input), n, dim, _norm(norm))


def fft2(
    input: ComplexTensor | Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: _Norm = None
) -> ComplexTensor:
    return fftn(input, s, dim, norm)


def ifft2(
    input: ComplexTensor | Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: _Norm = None
) -> ComplexTensor:
    return ifftn(input, s, dim, norm)


def rfft2(
    input: Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: _Norm = None
) -> ComplexTensor:
    return rfftn(input, s, dim, norm)


def irfft2(
    input: ComplexTensor | Tensor, s: Sequence[int] | None = None, dim: Dims = (-2, -1), norm: _Norm = None
) -> Tensor:
    return irfftn(input, s, dim, norm)


def fftn(
    input: ComplexTensor | Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: _Norm = None
) -> ComplexTensor:
    return ComplexTensor(fourier.fftn(as_pairs(input), s or (), _axes("fftn", dim), _norm(norm)))


def ifftn(
    input: ComplexTensor | Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: _Norm = None
) -> ComplexTensor:
    return ComplexTensor(fourier.ifftn(as_pairs(input), s or (), _axes("ifftn", dim), _norm(norm)))


def rfftn(
    input: Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: _Norm = None
) -> ComplexTensor:
    return ComplexTensor(fourier.rfftn(_real("rfftn", input), s or (), _axes("rfftn", dim), _norm(norm)))


def irfftn(
    input: ComplexTensor | Tensor, s: Sequence[int] | None = None, dim: Dims = None, norm: _Norm = None
) -> Tensor:
    return fourier.irfftn(as_pairs(input), s or (), _axes("irfftn", dim), _norm(norm))


def _shifted(input: _Signal, dim: Dims, direction: int) -> _Signal:
    chosen = range(input.ndim) if dim is None else axes(dim)
    return (
        input.roll([direction * (input.size(axis) // 2) for axis in chosen], chosen)
        if chosen
        else input.clone()
    )


def fftshift(input: _Signal, dim: Dims = None) -> _Signal:
    """Moves frequency zero to the middle."""
    return _shifted(input, dim, 1)


def ifftshift(input: _Signal, dim: Dims = None) -> _Signal:
    return _shifted(input, dim, -1)


def _frequencies(op: str, steps: Tensor, span: float, dtype: DType | None, requires_grad: bool) -> Tensor:
    if dtype is not None and not dtype.is_floating_point:
        raise _C.Error(f"{op}: expected a float type, got {dtype}")
    return _creation.leaf((steps / span).to(dtype=dtype), requires_grad)


def fftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """The frequency of each term of `fft`, for `n` samples that are `d` apart."""
    steps = _creation.arange(n, device=device)
    return _frequencies("fftfreq", steps.where(2 * steps < n, steps - n), n * d, dtype, requires_grad)


def rfftfreq(
    n: int,
    d: float = 1.0,
    *,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    return _frequencies("rfftfreq", _creation.arange(n // 2 + 1, device=device), n * d, dtype, requires_grad)
