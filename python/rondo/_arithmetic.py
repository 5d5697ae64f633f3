"""Element-wise operations with options. The plain ones are in the extension's `elementwise`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, Literal, ParamSpec, overload

from rondo._C import TensorBase, elementwise, ops
from rondo._C import dtype as DType
from rondo._typing import Operand, check_format

if TYPE_CHECKING:
    from rondo._tensor import Tensor

__all__ = [
    "add",
    "addcdiv",
    "addcmul",
    "allclose",
    "atanh",
    "clamp",
    "clamp_max",
    "clamp_min",
    "clip",
    "clone",
    "div",
    "divide",
    "equal",
    "frac",
    "greater",
    "greater_equal",
    "isclose",
    "lerp",
    "less",
    "less_equal",
    "logit",
    "masked_fill",
    "multiply",
    "nan_to_num",
    "not_equal",
    "sub",
    "subtract",
    "true_divide",
    "where",
    "xlogy",
]

P = ParamSpec("P")


def in_place(function: Callable[Concatenate[Tensor, P], Tensor]) -> Callable[Concatenate[Tensor, P], Tensor]:
    """The method that stores the function's result in its first argument."""
    name = function.__name__

    def method(self: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        return self._store(name, function(self, *args, **kwargs))

    method.__name__ = method.__qualname__ = f"{name}_"
    return method


def _scaled(x: Operand, factor: float) -> Operand:
    return x if factor == 1 else x * factor


def add(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return input + _scaled(other, alpha)


def sub(input: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return input - _scaled(other, alpha)


def div(input: Tensor, other: Operand, *, rounding_mode: Literal["trunc", "floor"] | None = None) -> Tensor:
    if rounding_mode is None:
        return input / other
    if rounding_mode == "floor":
        return input // other
    if rounding_mode != "trunc":
        raise ValueError(f"div: the rounding mode is {rounding_mode!r}, but must be None, 'trunc' or 'floor'")
    floored = input // other
    return (
        (input / other).trunc() if floored.dtype.is_floating_point else (input - input.fmod(other)) // other
    )


def true_divide(input: Tensor, other: Operand) -> Tensor:
    return input / other


def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    return input + _scaled(tensor1, value) * tensor2


def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: float = 1) -> Tensor:
    return input + _scaled(tensor1, value) / tensor2


def clamp(input: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    if min is not None and max is not None:
        return clamp_max(clamp_min(input, min), max)
    if min is not None:
        return clamp_min(input, min)
    if max is not None:
        return clamp_max(input, max)
    raise TypeError("clamp: expected min, max or both")


clip = clamp


# At a bound that is a number, the input gets no gradient. It shares that with one that is a tensor.
def clamp_min(input: Tensor, min: Operand) -> Tensor:
    return input.maximum(min) if isinstance(min, TensorBase) else ops.where(input <= min, min, input)


def clamp_max(input: Tensor, max: Operand) -> Tensor:
    return input.minimum(max) if isinstance(max, TensorBase) else ops.where(input >= max, max, input)


def frac(input: Tensor) -> Tensor:
    return input - elementwise.trunc(input)


def _wide(x: Tensor) -> tuple[Tensor, DType]:
    """x in float32, and the type of a float result."""
    return x.float(), x.dtype if x.dtype.is_floating_point else DType.float32


def atanh(input: Tensor) -> Tensor:
    x, dtype = _wide(input)
    return ((x.log1p() - (-x).log1p()) / 2).to(dtype)


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    p, dtype = _wide(input)
    p = p if eps is None else clamp(p, eps, 1 - eps)
    return (p / (1 - p)).log().to(dtype)


def xlogy(input: Tensor, other: Operand) -> Tensor:
    """x log y, which is 0 where x is, unless y is NaN."""
    if not isinstance(other, TensorBase):
        other = ops.full((), other, _wide(input)[1], input.device)
    return input * ops.where((input == 0) & ((other <= 0) | other.isinf()), 1, other).log()


def lerp(input: Tensor, end: Tensor, weight: Operand) -> Tensor:
    return ops.lerp(input, end, weight)


def nan_to_num(
    input: Tensor, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    return ops.nan_to_num(input, nan or 0.0, posinf, neginf)


def masked_fill(input: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return ops.masked_fill(input, mask, value)


@overload
def where(condition: Tensor) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, input: Operand, other: Operand) -> Tensor: ...
def where(
    condition: Tensor, input: Operand | None = None, other: Operand | None = None
) -> Tensor | tuple[Tensor, ...]:
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    if input is None or other is None:
        raise TypeError("where: expected both alternatives, or neither")
    chosen = ops.where(condition, input, other)
    both_integers = isinstance(input, int) and isinstance(other, int) and chosen.dtype is DType.int32
    return chosen.long() if both_integers else chosen


def clone(input: Tensor, *, memory_format: object = None) -> Tensor:
    check_format("clone", memory_format)
    return ops.clone(input)


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    return ops.isclose(input, other, rtol, atol, equal_nan)


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


def equal(input: Tensor, other: Tensor) -> bool:
    return input._shape == other._shape and bool((input == other).all())


# NumPy's names.
subtract, multiply, divide = sub, elementwise.mul, div
greater, greater_equal = elementwise.gt, elementwise.ge
less, less_equal, not_equal = elementwise.lt, elementwise.le, elementwise.ne
