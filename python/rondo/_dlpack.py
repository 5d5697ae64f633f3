"""DLPack, through host memory."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rondo import _C, _conversion
from rondo._C import dlpack as _dlpack
from rondo._C import dtype as DType
from rondo._conversion import DeviceLike

if TYPE_CHECKING:
    from rondo._tensor import Tensor

HOST = (1, 0)  # kDLCPU.


def from_dlpack(source: Any, *, device: DeviceLike = None, copy: bool | None = None) -> Tensor:
    """A copy of another library's array, or of a DLPack capsule of host memory."""
    if copy is False:
        raise BufferError(
            "from_dlpack: a tensor is computed lazily, so it cannot share another library's memory"
        )
    return read(source, None, device)


def read(source: Any, dtype: DType | None, device: DeviceLike) -> Tensor:
    if hasattr(source, "__dlpack__"):
        on_host = source.__dlpack_device__()[0] == HOST[0]
        source = source.__dlpack__() if on_host else source.__dlpack__(dl_device=HOST, copy=True)
    array, is_bfloat16 = _dlpack.as_numpy(source)
    if is_bfloat16:
        return _conversion.upload(_conversion.widen_bfloat16(array), dtype or DType.bfloat16, device)
    return _conversion.upload(array, dtype, device)


def to_dlpack(
    tensor: Tensor,
    *,
    stream: object = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule with a copy of the elements in host memory, which the consumer takes over."""
    if copy is False or stream is not None or dl_device not in (None, HOST):
        raise BufferError("__dlpack__: a tensor is exported only as a copy in host memory")
    array: Any = _conversion.download(tensor)
    if tensor.dtype is _C.dtype.bfloat16:
        array = _dlpack.as_bfloat16(array)
    # Older NumPy takes no version.
    return array.__dlpack__() if max_version is None else array.__dlpack__(max_version=max_version)
