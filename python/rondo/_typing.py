"""The small types of the API, and the forms that its arguments take."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, TypeAlias, overload

if TYPE_CHECKING:
    from rondo._tensor import Tensor

Operand: TypeAlias = "Tensor | float"
Dims: TypeAlias = int | Sequence[int] | None


class Size(tuple[int, ...]):
    """The shape of a tensor."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    @overload
    def __getitem__(self, index: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> Size: ...
    def __getitem__(self, index: SupportsIndex | slice) -> int | Size:
        if isinstance(index, slice):
            return Size(tuple.__getitem__(self, index))
        return tuple.__getitem__(self, index)

    def __repr__(self) -> str:
        return f"rondo.Size({list(self)})"


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


def integers(given: tuple[Any, ...], keyword: Sequence[int] | None = None) -> Sequence[int]:
    """The integers of `f(2, 3)`, `f((2, 3))` or `f(size=(2, 3))`."""
    if keyword is not None:
        if given:
            raise TypeError(f"got both {given} and {keyword}")
        return keyword
    return given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given


def axes(dim: Dims) -> Sequence[int]:
    """Empty for all of them."""
    if dim is None:
        return ()
    return dim if isinstance(dim, tuple | list | range) else (operator.index(dim),)  # type: ignore[arg-type]
