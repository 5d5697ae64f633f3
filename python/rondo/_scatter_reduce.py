"""scatter_reduce, composed of scatter-add, sorting and scatter."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from rondo import _creation, _shapes
from rondo._C import Error, ops

if TYPE_CHECKING:
    from rondo._tensor import Tensor

__all__ = ["scatter_reduce"]

_REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")


class _Scatter:
    """Reduces the terms that an index sends to each element of x. An element that gets none stays as it is."""

    def __init__(self, dim: int, index: Tensor, include_self: bool) -> None:
        self.dim, self.index, self.include_self = dim, index, include_self

    def sum(self, x: Tensor, terms: Tensor) -> Tensor:
        start = x if self.include_self else x.scatter(self.dim, self.index, 0)
        return start.scatter_add(self.dim, self.index, terms)

    def mean(self, x: Tensor, terms: Tensor) -> Tensor:
        total, count = self.sum(x, terms), self.sum(_creation.ones_like(x), _creation.ones_like(terms))
        return total / count if x.is_floating_point() else total // count

    def prod(self, x: Tensor, terms: Tensor) -> Tensor:
        return self._fold(x, terms, lambda a, b: a * b, _creation.ones_like)

    def amax(self, x: Tensor, terms: Tensor) -> Tensor:
        return self._extreme(x, terms, lambda a, b: a.maximum(b))

    def amin(self, x: Tensor, terms: Tensor) -> Tensor:
        return self._extreme(x, terms, lambda a, b: a.minimum(b))

    def _fold(
        self,
        x: Tensor,
        terms: Tensor,
        combine: Callable[[Tensor, Tensor], Tensor],
        neutral: Callable[[Tensor], Tensor],
    ) -> Tensor:
        """Sorts the terms by index, and scans each run by doubling. `combine(a, neutral(a))` is a."""
        dim, count = self.dim, self.index.size(self.dim)
        places, order = self.index.long().sort(dim)
        totals = terms.gather(dim, order)
        steps = _creation.arange(count, device=x.device).reshape(-1, *[1] * (x.ndim - dim - 1))
        for shift in (1 << bit for bit in range((count - 1).bit_length())):
            in_run = (steps >= shift) & (places.roll(shift, dim) == places)
            totals = combine(totals, ops.where(in_run, totals.roll(shift, dim), neutral(totals)))
        ends = ops.where((steps == count - 1) | (places.roll(-1, dim) != places), places, -1)
        if self.include_self:
            return combine(x, neutral(x).scatter(dim, ends, totals))
        return x.scatter(dim, ends, totals)

    def _extreme(self, x: Tensor, terms: Tensor, combine: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        best = self._fold(x.detach(), terms.detach(), combine, lambda same: same)
        if not (x.requires_grad or terms.requires_grad):
            return best
        # Those that tie share the gradient equally.
        own, theirs = x == best, terms == best.gather(self.dim, self.index)
        ties = self.sum(own.float(), theirs.float()).clamp_min(1)
        return best + self.sum(_gradient_only(x, own), _gradient_only(terms, theirs)) / ties


def _gradient_only(x: Tensor, mask: Tensor) -> Tensor:
    """Zeros, whose gradient goes to the finite elements of x under the mask."""
    return ops.where(mask & x.isfinite(), x - x.detach(), 0)


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """The same on every run. An index outside the axis changes nothing."""
    op = "scatter_reduce"
    if reduce not in _REDUCTIONS:
        raise ValueError(f"{op}: reduce is {reduce!r}, but must be one of {', '.join(_REDUCTIONS)}")
    if index.is_floating_point() or src.dtype is not input.dtype:
        raise Error(
            f"{op}: expected integer indices and a source of {input.dtype}, got {index.dtype} and {src.dtype}"
        )
    x, places, terms = map(_shapes.atleast_1d, (input, index, src))
    dim = _shapes.axis_of(op, x, dim)
    if not x.ndim == places.ndim == terms.ndim or any(
        size > terms.size(axis) or (axis != dim and size > x.size(axis))
        for axis, size in enumerate(places._shape)
    ):
        raise Error(
            f"{op}: an index of shape {index._shape} does not fit shape {input._shape} and a source of shape "
            f"{src._shape} along axis {dim}"
        )
    if x.numel() == 0 or places.numel() == 0:
        return input.clone()
    terms = terms[tuple(slice(size) for size in places._shape)]
    x, terms = (y.float() if y.is_floating_point() else y.long() for y in (x, terms))
    result: Tensor = getattr(_Scatter(dim, places, include_self), reduce)(x, terms)
    return result.to(input.dtype).reshape(input._shape)
