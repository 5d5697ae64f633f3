"""Tensors from host data, and back. Every transfer copies."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rondo import _C
from rondo._C import dtype as DType

if TYPE_CHECKING:
    from rondo._tensor import Tensor

DeviceLike: TypeAlias = _C.device | str | int | None

# NumPy has no bfloat16, which crosses as float32.
_TO_NUMPY = {type_: np.dtype("float32" if type_ is DType.bfloat16 else type_.name) for type_ in DType}
_FROM_NUMPY = {host: type_ for type_, host in _TO_NUMPY.items() if type_ is not DType.bfloat16} | {
    np.dtype("float64"): DType.float32,
    np.dtype("int16"): DType.int32,
    np.dtype("uint16"): DType.int32,
    np.dtype("uint64"): DType.int64,
}
_FROM_PYTHON = {bool: DType.bool, int: DType.int64, float: DType.float32}


def element_type(given: Any, default: DType) -> DType:
    """Python's `bool`, `int` and `float` stand for types too."""
    named: DType = _FROM_PYTHON.get(given, given or default)
    return named


def upload(array: NDArray[Any], dtype: DType | None, device: DeviceLike) -> Tensor:
    natural = _FROM_NUMPY.get(array.dtype) or _FROM_NUMPY.get(array.dtype.newbyteorder())
    if natural is None:
        raise TypeError(f"tensor: no element type holds NumPy's {array.dtype}")
    dtype = element_type(dtype, natural)
    host = _TO_NUMPY[dtype]
    if array.dtype != host:
        if host.kind in "iu" and array.size and not np.can_cast(array.dtype, host):
            limits = np.iinfo(host)
            for extreme in (array.min().item(), array.max().item()):
                if not limits.min - 1 < extreme < limits.max + 1:
                    raise OverflowError(f"tensor: {extreme} does not fit {dtype}")
        with np.errstate(over="ignore"):
            array = array.astype(host)
    if dtype is DType.bfloat16:
        return _C.from_buffer(_bfloat16_bits(array), dtype, array.shape, device)
    return _C.from_buffer(np.ascontiguousarray(array), dtype, array.shape, device)


def _bfloat16_bits(array: NDArray[np.float32]) -> NDArray[np.uint16]:
    values = array.ravel()
    bits = values.view(np.uint32)
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(values), 0x7FC0, nearest_even).astype(np.uint16)


def download(x: Tensor) -> NDArray[Any]:
    """The elements in their own type, where that of bfloat16 is their bits."""
    array = np.empty(x._shape, np.uint16 if x.dtype is DType.bfloat16 else _TO_NUMPY[x.dtype])
    _C.read_into(x, array)
    return array


class PortableArray(np.ndarray[Any, Any]):
    """Unpickles as a plain, read-only array. NumPy 2's own pickles name a module that NumPy 1.24 lacks."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return np.ndarray, (self.shape, self.dtype.str, self.tobytes())


def widen_bfloat16(bits: NDArray[np.uint16]) -> NDArray[np.float32]:
    wide = bits.astype(np.uint32)
    wide <<= 16
    return wide.view(np.float32)


def to_numpy(x: Tensor, *, force: bool = False) -> NDArray[Any]:
    array = download(x)
    return widen_bfloat16(array) if x.dtype is DType.bfloat16 else array


def from_numpy(array: NDArray[Any]) -> Tensor:
    """A copy of the array on the default device. float64 becomes float32."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"from_numpy: expected an array, got {type(array).__name__}")
    return upload(array, None, None)


def decide_shape(op: str, x: Tensor) -> NDArray[Any]:
    """Reads a tensor on whose values the shape of a result depends."""
    if _C.is_tracing():
        raise _C.Error(
            f"{op}: the result's shape depends on a tensor's values, which a compiled function cannot read; "
            "use `where` or `masked_fill`"
        )
    return to_numpy(x)
