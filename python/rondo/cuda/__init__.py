"""What scripts ask of `torch.cuda`. Here "cuda" is any GPU, whatever its driver."""

from __future__ import annotations

import time

from rondo import _C
from rondo._conversion import DeviceLike
from rondo._creation import FloatTensor, LongTensor
from rondo._random import manual_seed
from rondo.cuda import amp

__all__ = [
    "Event",
    "FloatTensor",
    "LongTensor",
    "amp",
    "device_count",
    "empty_cache",
    "get_device_name",
    "is_available",
    "is_bf16_supported",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "mem_get_info",
    "memory_allocated",
    "reset_peak_memory_stats",
    "set_device",
    "synchronize",
]

manual_seed_all = manual_seed


def _gpu(device: DeviceLike) -> _C.device:
    if device is None:
        default = _C.get_default_device()
        return default if default.type == "cuda" else _C.device("cuda")
    return _C.device(device)


def is_available() -> bool:
    """Whether there is a GPU, and RONDO_DEVICE does not name the CPU."""
    return _C.prefers_gpu()


def device_count() -> int:
    return _C.gpu_count() if is_available() else 0


def is_bf16_supported() -> bool:
    """Every device computes with bfloat16, in matrix units or not."""
    return True


def set_device(device: DeviceLike) -> None:
    """Makes this GPU the default device."""
    _C.set_default_device(_gpu(device))


def empty_cache() -> None:
    """Has no effect: Rondo gives up its idle memory when an allocation needs it."""


def get_device_name(device: DeviceLike = None) -> str:
    return _gpu(device).name


def synchronize(device: DeviceLike = None) -> None:
    """Runs all pending work on the device, and waits for it. Without a GPU, the device is the CPU."""
    _C.synchronize(_gpu(device) if is_available() or device is not None else _C.get_default_device())


def memory_allocated(device: DeviceLike = None) -> int:
    """All that Rondo holds on the device, scratch memory and the unused parts of its blocks included."""
    return _C.memory_used(_gpu(device))


def max_memory_allocated(device: DeviceLike = None) -> int:
    return _C.memory_peak(_gpu(device))


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    _C.reset_memory_peak(_gpu(device))


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """Free and total bytes."""
    gpu = _gpu(device)
    return _C.memory_free(gpu), gpu.total_memory


class Event:
    """A moment in the device's work. `record` waits for that work, and then reads the host's clock."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self._timed = enable_timing
        self._seconds: float | None = None

    def record(self) -> None:
        if _C.is_tracing():
            raise _C.Error("Event.record: a replay runs no Python, so record outside the compiled function")
        synchronize()
        self._seconds = time.perf_counter()

    def query(self) -> bool:
        """Whether the work before `record` is done, as it always is."""
        return True

    def synchronize(self) -> None:
        """`record` has already waited."""

    def elapsed_time(self, end_event: Event) -> float:
        """In milliseconds."""
        if not (self._timed and end_event._timed):
            raise _C.Error("elapsed_time: both events need enable_timing=True")
        if self._seconds is None or end_event._seconds is None:
            raise _C.Error("elapsed_time: both events must be recorded first")
        return 1000 * (end_event._seconds - self._seconds)
