"""The small types of the API, and the forms that its arguments take."""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, TypeAlias, TypeVar, cast, overload

if TYPE_CHECKING:
    from rondo._tensor import Tensor

Operand: TypeAlias = "Tensor | float"
Dims: TypeAlias = int | Sequence[int] | None
Sizes: TypeAlias = int | Sequence[int]  # One for all spatial axes, or one for each.
Function = TypeVar("Function", bound=Callable[..., Any])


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


def sizes(given: Sizes) -> Sequence[int]:
    return given if isinstance(given, Sequence) else (given,)


def numpy_keywords(function: Function) -> Function:
    """Takes `axis` for `dim` and `keepdims` for `keepdim`, as PyTorch does."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        for alias, name in (("axis", "dim"), ("keepdims", "keepdim")):
            if alias in kwargs and name not in kwargs:
                kwargs[name] = kwargs.pop(alias)
        return function(*args, **kwargs)

    return cast(Function, call)


class memory_format(enum.Enum):
    """A wish for a layout. It changes no value, and the planner chooses layouts, so it has no effect."""

    contiguous_format = enum.auto()
    preserve_format = enum.auto()
    channels_last = enum.auto()


def check_format(op: str, given: object) -> None:
    if given is not None and not isinstance(given, memory_format):
        raise TypeError(f"{op}: {given!r} is no memory format")
