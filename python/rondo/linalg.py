"""Norms and the cross product, under the names that `torch.linalg` has for them."""

from typing import TYPE_CHECKING

from rondo import _absent, _matrices, _reductions
from rondo._C import dtype as DType
from rondo._tensor import Tensor
from rondo._typing import Dims, axes

__all__ = ["cross", "norm", "vector_norm"]

if not TYPE_CHECKING:
    __getattr__ = _absent.module_getattr(__name__)


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    return _matrices.cross(input, other, dim)


def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Tensor:
    return _reductions.norm(x, ord, dim, keepdim, dtype=dtype)


def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """Any vector norm along one axis, or the Frobenius norm."""
    if ord is None or ord == "fro":
        ord = 2
    elif isinstance(ord, str) or (len(axes(dim)) or input.ndim) != 1:
        raise ValueError(f"linalg.norm: the matrix norm of order {ord!r} is not supported")
    return vector_norm(input, ord, dim, keepdim, dtype=dtype)
