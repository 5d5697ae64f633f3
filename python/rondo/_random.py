"""Random numbers. A generator's state is on the device, so each replay of a compiled function draws afresh."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from rondo import _C, _conversion
from rondo._C import dtype as DType
from rondo._C import ops
from rondo._conversion import DeviceLike
from rondo._creation import device_like, leaf
from rondo._typing import Operand, integers

if TYPE_CHECKING:
    from rondo._tensor import Tensor

__all__ = [
    "Generator",
    "bernoulli",
    "manual_seed",
    "multinomial",
    "normal",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "randperm",
]


def _open(device: DeviceLike) -> _C.device:
    return _C.get_default_device() if device is None else _C.device(device)


def manual_seed(seed: int) -> None:
    """Seeds the generator of every device."""
    _C.manual_seed(operator.index(seed) % 2**64)


class Generator:
    """A stream of random numbers apart from the devices' own. It serves any device."""

    def __init__(self, device: DeviceLike = None) -> None:
        self.device = _open(device)
        self._seed = 0
        self._state = self._first_state()

    def _first_state(self) -> Tensor:
        words = np.array([self._seed % 2**32, self._seed >> 32, 0], np.uint32)
        return _conversion.upload(words, None, self.device)

    def manual_seed(self, seed: int) -> Self:
        self._seed = operator.index(seed) % 2**64
        return self.set_state(self._first_state())

    def initial_seed(self) -> int:
        return self._seed

    def get_state(self) -> Tensor:
        return self._state.clone()

    def set_state(self, state: Tensor) -> Self:
        if state.dtype is not DType.uint32 or state.shape != (3,):
            raise ValueError(
                f"set_state: expected what get_state gave, got {state.dtype} {list(state.shape)}"
            )
        self._state.copy_(state)
        return self


def _draw(generator: Generator | None, device: DeviceLike, draw: Callable[[], Tensor]) -> Tensor:
    if generator is None:
        return draw()
    device = _open(device)
    own = ops.get_rng_state(device)
    ops.set_rng_state(generator._state.to(device), device)
    try:
        return draw()
    finally:
        generator._state.copy_(ops.get_rng_state(device))
        ops.set_rng_state(own, device)


def _float_type(op: str, dtype: DType | None) -> DType:
    if dtype is not None and not dtype.is_floating_point:
        raise TypeError(f"{op}: expected a float type, got {dtype}")
    return dtype or DType.float32


def rand(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    dtype = _float_type("rand", dtype)
    x = _draw(generator, device, lambda: ops.rand(integers(sizes, size), device))
    if dtype is not DType.float32:  # Rounding to the nearest could give 1.
        steps = 2048 if dtype is DType.float16 else 256
        x = ops.convert((x * steps).floor() / steps, dtype)
    return leaf(x, requires_grad)


def randn(
    *sizes: int | Sequence[int],
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    dtype = _float_type("randn", dtype)
    x = _draw(generator, device, lambda: ops.randn(integers(sizes, size), device))
    return leaf(ops.convert(x, dtype), requires_grad)


def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    dtype, device = dtype or input.dtype, device_like(input, device)
    return rand(input._shape, generator=generator, dtype=dtype, device=device, requires_grad=requires_grad)


def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    dtype, device = dtype or input.dtype, device_like(input, device)
    return randn(input._shape, generator=generator, dtype=dtype, device=device, requires_grad=requires_grad)


def randint(
    low: int = 0,
    high: int | Sequence[int] | None = None,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    """randint(high, size) or randint(low, high, size)."""
    if isinstance(high, Sequence) and size is None:
        high, size = None, high
    if size is None or isinstance(high, Sequence):
        raise TypeError("randint: expected (high, size) or (low, high, size)")
    bounds = (0, low) if high is None else (low, high)
    x = _draw(generator, device, lambda: ops.randint(*bounds, size, device))
    if dtype in (DType.int8, DType.uint8, DType.uint32, DType.bool):
        least, most = (0, 1) if dtype is DType.bool else (np.iinfo(dtype.name).min, np.iinfo(dtype.name).max)
        if bounds[0] < least or bounds[1] - 1 > most:
            raise ValueError(f"randint: [{bounds[0]}, {bounds[1]}) does not fit {dtype}")
    return leaf(ops.convert(x, dtype or DType.int64), requires_grad)


def randint_like(
    input: Tensor,
    low: int = 0,
    high: int | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    dtype, device = dtype or input.dtype, device_like(input, device)
    return randint(
        low, high, input._shape, generator=generator, dtype=dtype, device=device, requires_grad=requires_grad
    )


def randperm(
    n: int, *, generator: Generator | None = None, dtype: DType = DType.int64, device: DeviceLike = None
) -> Tensor:
    return ops.convert(_draw(generator, device, lambda: ops.randperm(n, device)), dtype)


def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    dtype: DType | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> Tensor:
    tensors = [x for x in (mean, std) if not isinstance(x, int | float | np.number)]
    if (size is None) != bool(tensors):
        raise TypeError("normal: expected either a size, or a tensor as the mean or the deviation")
    if not isinstance(std, _C.TensorBase) and std < 0:
        raise ValueError(f"normal: the deviation is {std}, but must not be negative")
    if size is None:
        size = np.broadcast_shapes(*(x._shape for x in tensors))
        dtype, device = dtype or tensors[0].dtype, device_like(tensors[0], device)
    x = randn(size, generator=generator, device=device) * std + mean
    return leaf(ops.convert(x.detach(), _float_type("normal", dtype)), requires_grad)


def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    return _draw(generator, input.device, lambda: ops.bernoulli(input))


def multinomial(
    input: Tensor, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Waits for the device, to check the weights. In a compiled function, bad ones give -1."""
    chosen = _draw(generator, input.device, lambda: ops.multinomial(input, num_samples, replacement))
    if not _C.is_tracing() and (chosen.numpy() < 0).any():
        raise _C.Error(
            "multinomial: the weights must be finite and not negative, and enough of them positive"
        )
    return chosen


def uniform_(
    self: Tensor, low: float = 0.0, high: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    if low > high:
        raise ValueError(f"uniform_: there is no number in [{low}, {high})")
    return self._store("uniform", rand_like(self, generator=generator).float() * (high - low) + low)


def normal_(
    self: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None
) -> Tensor:
    return self._store("normal", normal(mean, std, self._shape, generator=generator, device=self.device))


def bernoulli_(self: Tensor, p: Operand = 0.5, *, generator: Generator | None = None) -> Tensor:
    if not isinstance(p, _C.TensorBase) and not 0 <= p <= 1:
        raise ValueError(f"bernoulli_: {p} is no probability")
    return self._store("bernoulli", rand(self._shape, generator=generator, device=self.device) < p)


def exponential_(self: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    if not lambd > 0:
        raise ValueError(f"exponential_: the rate is {lambd}, but must be positive")
    # Half a step keeps the result above zero, since it is often divided by.
    uniform = rand(self._shape, generator=generator, device=self.device).maximum(2.0**-25)
    return self._store("exponential", (-uniform).log1p() / -lambd)


def random_(self: Tensor, low: int, high: int | None = None, *, generator: Generator | None = None) -> Tensor:
    return self.copy_(randint_like(self, low, high, generator=generator))
